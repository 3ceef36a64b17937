"""FTRL-Proximal (McMahan et al., KDD 2013), except that it starts from the initial weights and not from zero."""

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from .base import NotNegative, Optimizer, Positive


class Ftrl(Optimizer):
    """The state is the paper's z (adjusted sums of gradients), and then its n (sums of squared gradients)."""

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
    floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array, options: Float32Array
) -> None:
    lr, beta, l1, l2 = options
    for i, dim in enumerate(dims):
        weights = floats[offsets[i] :]
        z = floats[offsets[i] + dim :]
        n = floats[offsets[i] + 2 * dim :]
        for j in range(dim):
            if n[j] == 0:
                # FTRL computes a weight from its state alone. Choose the z that gives the weight's present value.
                z[j] = -weights[j] * (beta / lr + l2) - np.sign(weights[j]) * l1
            old_sqrt_n = np.sqrt(n[j])
            n[j] += gradients[i, j] * gradients[i, j]
            new_sqrt_n = np.sqrt(n[j])
            z[j] += gradients[i, j] - (new_sqrt_n - old_sqrt_n) / lr * weights[j]
            numerator = np.copysign(l1, z[j]) - z[j]
            denominator = (beta + new_sqrt_n) / lr + l2
            weights[j] = numerator / denominator if abs(z[j]) > l1 and denominator > 0 else np.float32(0)
