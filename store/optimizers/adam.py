"""Adam (Kingma and Ba, 2015), as `torch.optim.Adam` would run on each embedding row alone."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.simd import LANES, load, sqrt, store
from .base import Optimizer, Positive

Decay = Annotated[float, Field(ge=0, le=0.999999)]


class Adam(Optimizer):
    """The state is the moving averages of the gradient and of its square, and then the row's own step count."""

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
    mean_rate = np.float32(1 - beta1)
    square_rate = np.float32(1 - beta2)
    for i, dim in enumerate(dims):
        if dim == 0:
            continue
        steps_at = offsets[i] + 3 * dim
        floats[steps_at] += 1
        steps = np.int64(floats[steps_at])
        # Both averages start at 0, which biases them. These two factors correct that.
        step_size = np.float32(lr / (1 - beta1**steps))
        correction = np.float32(1 / np.sqrt(1 - beta2**steps))

        for j in range(0, dim, LANES):
            weights_at = offsets[i] + j
            means_at = weights_at + dim
            squares_at = weights_at + 2 * dim
            remaining = dim - j
            gradient = load(gradients, i * gradients.shape[1] + j, remaining)
            means = load(floats, means_at, remaining)
            squares = load(floats, squares_at, remaining)
            means = means + mean_rate * (gradient - means)
            squares = squares + square_rate * (gradient * gradient - squares)
            store(floats, means_at, remaining, means)
            store(floats, squares_at, remaining, squares)
            weights = load(floats, weights_at, remaining)
            store(floats, weights_at, remaining, weights - step_size * means / (sqrt(squares) * correction + eps))
