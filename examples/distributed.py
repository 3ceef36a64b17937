"""Several ranks train one model. DistributedDataParallel averages the dense weights, and each rank owns some shards.

torchrun --standalone --nproc-per-node 2 examples/distributed.py redis://localhost:6379
"""

import sys

import torch
import torch.distributed as distributed

from fidstore.ctr import Metrics, RemoteEmbeddings
from fidstore.featurizer import Featurizer, rebatch
from fidstore.simulation import ClickStream
from fidstore.store import open_store

ROWS = 200 * 256  # every rank must take the same number of steps


def main(url: str) -> None:
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    ranks = distributed.get_world_size()
    stream = ClickStream()
    metrics = Metrics()
    with open_store(url, stream.spec(name="distributed"), shards=24) as store:
        embeddings = RemoteEmbeddings(store, process_group=distributed.group.WORLD)
        layers = torch.nn.Linear(sum(embeddings.dims.values()), 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
        dense = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
        optimizer = torch.optim.Adam(dense.parameters(), lr=0.005)

        own_rows = (chunk.gather_every(ranks, rank) for chunk in stream.chunks(ROWS * ranks))
        for batch in rebatch(map(Featurizer(store.spec), own_rows), 256):
            log_odds = dense(torch.cat(list(embeddings(batch).values()), 1))[:, 0]
            metrics.add(log_odds.detach().sigmoid().numpy(), batch.labels)
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(log_odds, torch.from_numpy(batch.labels)).backward()
            optimizer.step()
            embeddings.step()
    print(f"Process {rank}. AUC of the last rows: {metrics.recent().auc:.3f}\n", end="")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
