"""The compiled loops of pooling. `batch.py` is the only caller, and explains the pooled matrix."""

import numpy as np

from ..common.arrays import BoolArray, Float32Array, Int32Array, Int64Array
from ..common.jit import kernel


@kernel
def place(
    lengths: Int32Array, depths: Int64Array, is_sequence: BoolArray, is_mean: BoolArray
) -> tuple[Int64Array, Float32Array]:
    """Return, for each FID, the index of the pooled vector that it adds to, and the share of its vector that does."""
    targets = np.empty(lengths.sum(), np.int64)
    shares = np.ones(lengths.sum(), np.float32)
    first_target = 0  # of this slot and example
    fid = 0
    for slot in range(len(lengths)):
        for length in lengths[slot]:
            for position in range(length):
                targets[fid] = first_target + position if is_sequence[slot] else first_target
                if is_mean[slot]:
                    shares[fid] = 1 / length
                fid += 1
            first_target += depths[slot]
    return targets, shares


@kernel
def add_up(vectors: Float32Array, targets: Int64Array, shares: Float32Array, pooled: Float32Array) -> Float32Array:
    """Add vectors into `pooled`, given `place`'s result.

    The caller makes the zeros: NumPy gets them from the system for nothing, and Numba would write each under the GIL.
    """
    for fid in range(len(vectors)):
        target = pooled[targets[fid]]
        vector = vectors[fid]
        share = shares[fid]
        for i in range(len(vector)):
            target[i] += share * vector[i]
    return pooled
