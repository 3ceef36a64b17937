"""Adagrad with one accumulator per row, fed by the mean squared gradient, as in FBGEMM."""

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.simd import LANES, load, store, total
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
            at, given, squares = offsets[i], i * gradients.shape[1], np.float32(0)
            for j in range(0, dim, LANES):
                gradient = load(gradients, given + j, dim - j)
                squares += total(gradient * gradient)
            floats[at + dim] += squares / np.float32(dim)
            rate = lr / (np.sqrt(floats[at + dim]) + eps)
            for j in range(0, dim, LANES):
                change = rate * load(gradients, given + j, dim - j)
                store(floats, at + j, dim - j, load(floats, at + j, dim - j) - change)
