"""One rank's steps, for the benchmark `ranks`: `step_ranks.py URL`, with the variables that torchrun sets."""

import sys

import torch.distributed as distributed
import workload

from fidstore.ctr import RemoteEmbeddings
from fidstore.store import open_store


def main(url: str) -> None:
    distributed.init_process_group("gloo")
    batches = workload.batches(distributed.get_rank(), workload.RANK_ROWS, workload.RANK_BATCHES)
    gradients = workload.gradients(batches)
    with open_store(url) as store:
        together = RemoteEmbeddings(store, process_group=distributed.group.WORLD).store

        def step(fids: object) -> None:
            together.lookup(fids)
            together.update(fids, gradients)

        workload.measure_rank(step, list(batches), distributed.barrier)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
