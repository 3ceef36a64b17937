"""Adam (Kingma and Ba, 2015), as `torch.optim.Adam` run on each row alone: a row counts its own steps."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.simd import LANES, load, root, store
from .base import Optimizer, Positive

Decay = Annotated[float, Field(ge=0, le=0.999999)]


class Adam(Optimizer):
    lr: Positive = 0.001
    beta1: Decay = 0.9
    beta2: Decay = 0.999
    eps: Positive = 1e-8

    def state_size(self, dim: int) -> int:
        return 2 * dim + 1

    def step(self, floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array) -> None:
        _step(floats, offsets, dims, gradients, self.lr, self.beta1, self.beta2, np.float32(self.eps))


@kernel
def _step(
    floats: Float32Array,
    offsets: Int64Array,
    dims: Int64Array,
    gradients: Float32Array,
    lr: float,
    beta1: float,
    beta2: float,
    eps: np.float32,
) -> None:
    pull1, pull2 = np.float32(1 - beta1), np.float32(1 - beta2)
    for i, dim in enumerate(dims):
        if dim:
            floats[offsets[i] + 3 * dim] += 1
            steps = np.int64(floats[offsets[i] + 3 * dim])
            rate, correction = np.float32(lr / (1 - beta1**steps)), np.float32(1 / np.sqrt(1 - beta2**steps))
            for j in range(0, dim, LANES):
                at, left = offsets[i] + j, dim - j
                gradient = load(gradients, i * gradients.shape[1] + j, left)
                means, squares = load(floats, at + dim, left), load(floats, at + 2 * dim, left)
                means, squares = means + pull1 * (gradient - means), squares + pull2 * (gradient * gradient - squares)
                store(floats, at + dim, left, means)
                store(floats, at + 2 * dim, left, squares)
                store(floats, at, left, load(floats, at, left) - rate * means / (root(squares) * correction + eps))
