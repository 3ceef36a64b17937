"""FTRL-Proximal (McMahan et al., KDD 2013), started from the row's weights and not from zero."""

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from .base import NotNegative, Optimizer, Positive


class Ftrl(Optimizer):
    lr: Positive = 0.05
    beta: NotNegative = 1.0
    l1: NotNegative = 0.0
    l2: NotNegative = 0.0

    def state_size(self, dim: int) -> int:
        return 2 * dim

    def step(self, floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array) -> None:
        _step(floats, offsets, dims, gradients, np.array([self.lr, self.beta, self.l1, self.l2], np.float32))


@kernel
def _step(
    floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array, rates: Float32Array
) -> None:
    lr, beta, l1, l2 = rates
    for i, dim in enumerate(dims):
        weights, linear, squares = floats[offsets[i] :], floats[offsets[i] + dim :], floats[offsets[i] + 2 * dim :]
        for j in range(dim):
            if squares[j] == 0:  # the weights follow from the state, so a fresh state is made to match them
                linear[j] = -weights[j] * (beta / lr + l2) - np.sign(weights[j]) * l1
            before = np.sqrt(squares[j])
            squares[j] += gradients[i, j] * gradients[i, j]
            after = np.sqrt(squares[j])
            linear[j] += gradients[i, j] - (after - before) / lr * weights[j]
            pull, stiffness = np.copysign(l1, linear[j]) - linear[j], (beta + after) / lr + l2
            weights[j] = pull / stiffness if abs(linear[j]) > l1 and stiffness > 0 else np.float32(0)
