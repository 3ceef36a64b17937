"""Pooling and its gradient, compiled. `Batch` is the only caller, and explains what cells are."""

import numpy as np

from ..common.arrays import BoolArray, Float32Array, Int32Array, Int64Array
from ..common.jit import kernel


@kernel
def place(
    lengths: Int32Array, depths: Int64Array, sequence: BoolArray, mean: BoolArray
) -> tuple[Int64Array, Float32Array]:
    """Return the cell that each FID adds to, and its share of that cell."""
    cells, shares = np.empty(lengths.sum(), np.int64), np.ones(lengths.sum(), np.float32)
    cell = at = 0
    for slot in range(len(lengths)):
        for length in lengths[slot]:
            for step in range(length):
                cells[at] = cell + step * sequence[slot]
                if mean[slot]:
                    shares[at] = 1 / length
                at += 1
            cell += depths[slot]
    return cells, shares


@kernel
def add_to_cells(vectors: Float32Array, cells: Int64Array, shares: Float32Array, count: int) -> Float32Array:
    pooled = np.zeros((count, vectors.shape[1]), np.float32)
    for i in range(len(vectors)):
        target, vector, share = pooled[cells[i]], vectors[i], shares[i]
        for j in range(len(vector)):
            target[j] += share * vector[j]
    return pooled
