"""Time FBGEMM's table-batched embeddings, TorchRec's kernel: `step_fbgemm.py URL BATCHES.npy THREADS`."""

import sys

import numpy as np
import torch
import workload
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import ComputeDevice, SplitTableBatchedEmbeddingBagsCodegen

MOST_ROWS = 100_000  # in a slot


def main(url: str, file: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    batches = np.load(file)
    rows = batches.shape[1] // len(workload.CARDINALITIES)
    sizes = [min(count, MOST_ROWS) for count in workload.CARDINALITIES]
    tables = [(size, workload.DIM, EmbeddingLocation.HOST, ComputeDevice.CPU) for size in sizes]
    optimizer = EmbOptimType.EXACT_ROWWISE_ADAGRAD
    module = SplitTableBatchedEmbeddingBagsCodegen(tables, optimizer=optimizer, learning_rate=0.05)
    moduli = torch.tensor(sizes).repeat_interleave(rows)
    offsets = torch.arange(len(sizes) * rows + 1)
    gradients = torch.from_numpy(workload.gradients(batches)).view(rows, -1)
    workload.measure(
        lambda ids: module(ids, offsets).backward(gradients),
        torch.no_grad()(lambda ids: module(ids, offsets)),
        lambda: None,
        [torch.from_numpy(fids) % moduli for fids in batches],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
