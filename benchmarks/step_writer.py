"""An independent writer's steps, for the benchmark `writers`: `step_writer.py URL`, with its number in RANK."""

import os
import sys

import workload

from fidstore.store import open_store


def main(url: str) -> None:
    batches = workload.batches(int(os.environ["RANK"]), workload.RANK_ROWS, workload.RANK_BATCHES)
    gradients = workload.gradients(batches)
    with open_store(url) as store:

        def step(fids: object) -> None:
            store.lookup(fids)
            store.update(fids, gradients)

        workload.measure_rank(step, list(batches), lambda: None)


if __name__ == "__main__":
    main(*sys.argv[1:])
