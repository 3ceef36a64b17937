"""Adam (Kingma and Ba, 2015), as `torch.optim.Adam` run on each row alone: a row counts its own steps."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...featurizer.arrays import Float32Array, Int64Array, kernel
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
            row, means, squares = floats[offsets[i] :], floats[offsets[i] + dim :], floats[offsets[i] + 2 * dim :]
            row[3 * dim] += 1
            steps = np.int64(row[3 * dim])
            rate, correction = np.float32(lr / (1 - beta1**steps)), np.float32(1 / np.sqrt(1 - beta2**steps))
            for j in range(dim):
                means[j] += pull1 * (gradients[i, j] - means[j])
            for j in range(dim):
                squares[j] += pull2 * (gradients[i, j] * gradients[i, j] - squares[j])
            for j in range(dim):
                row[j] -= rate * means[j] / (np.sqrt(squares[j]) * correction + eps)
