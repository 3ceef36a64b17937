"""Plain gradient descent, as `torch.optim.SGD`."""

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.simd import LANES, load, store
from .base import HARMLESS_CHANGE, Optimizer, Positive


class Sgd(Optimizer):
    lr: Positive = 0.05

    def state_size(self, dim: int) -> int:
        return 0

    def cannot_overflow(self, squared_norm: float) -> bool:
        return self.lr * squared_norm**0.5 < HARMLESS_CHANGE

    def step(self, floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array) -> None:
        _step(floats, offsets, dims, gradients, np.float32(self.lr))


@kernel
def _step(floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array, lr: np.float32) -> None:
    for i, dim in enumerate(dims):
        for j in range(0, dim, LANES):
            weights_at = offsets[i] + j
            remaining = dim - j
            weights = load(floats, weights_at, remaining)
            gradient = load(gradients, i * gradients.shape[1] + j, remaining)
            store(floats, weights_at, remaining, weights - lr * gradient)
