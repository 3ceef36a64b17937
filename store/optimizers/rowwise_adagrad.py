"""Adagrad with one accumulator per row, fed by the mean squared gradient, as in FBGEMM."""

import numpy as np

from ...featurizer.arrays import Float32Array, Int64Array, kernel
from .adagrad import Adagrad


class RowwiseAdagrad(Adagrad):
    def state_size(self, dim: int) -> int:
        return 1

    def step(self, floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array) -> None:
        _step(floats, offsets, dims, gradients, np.float32(self.lr), np.float32(self.eps))


@kernel
def _step(
    floats: Float32Array,
    offsets: Int64Array,
    dims: Int64Array,
    gradients: Float32Array,
    lr: np.float32,
    eps: np.float32,
) -> None:
    for i, dim in enumerate(dims):
        if dim:
            row, squares = floats[offsets[i] :], np.float32(0)
            for j in range(dim):
                squares += gradients[i, j] * gradients[i, j]
            row[dim] += squares / np.float32(dim)
            rate = lr / (np.sqrt(row[dim]) + eps)
            for j in range(dim):
                row[j] -= rate * gradients[i, j]
