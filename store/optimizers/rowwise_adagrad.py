"""Row-wise Adagrad, as in FBGEMM."""

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.simd import LANES, load, store, sum_lanes
from .adagrad import Adagrad


class RowwiseAdagrad(Adagrad):
    """The state is one accumulator for the whole embedding row. Each step adds the mean squared gradient to it."""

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
        if dim == 0:
            continue
        weights_at = offsets[i]
        accumulator_at = weights_at + dim
        gradient_at = i * gradients.shape[1]

        sum_of_squares = np.float32(0)
        for j in range(0, dim, LANES):
            gradient = load(gradients, gradient_at + j, dim - j)
            sum_of_squares += sum_lanes(gradient * gradient)
        floats[accumulator_at] += sum_of_squares / np.float32(dim)

        step_size = lr / (np.sqrt(floats[accumulator_at]) + eps)
        for j in range(0, dim, LANES):
            change = step_size * load(gradients, gradient_at + j, dim - j)
            store(floats, weights_at + j, dim - j, load(floats, weights_at + j, dim - j) - change)
