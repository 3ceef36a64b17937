"""Adagrad (Duchi et al., 2011), as `torch.optim.Adagrad`."""

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...common.jit import kernel
from ..jit.simd import LANES, load, sqrt, store
from .base import HARMLESS_CHANGE, NotNegative, Optimizer, Positive


class Adagrad(Optimizer):
    """The state is an accumulator for each weight: the sum of its squared gradients."""

    lr: Positive = 0.05
    # If the accumulator started at 0, the first step would have the size of `lr`, however small the gradient.
    initial_accumulator: NotNegative = 0.1
    eps: Positive = 1e-10

    def state_size(self, dim: int) -> int:
        return dim

    @property
    def initial_state(self) -> float:
        return float(self.initial_accumulator)

    def cannot_overflow(self, squared_norm: float) -> bool:
        """An accumulator grows by no more than this, and a weight moves by at most `lr` times the root of its dim."""
        return squared_norm < HARMLESS_CHANGE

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
        for j in range(0, dim, LANES):
            weights_at = offsets[i] + j
            accumulators_at = weights_at + dim
            remaining = dim - j
            gradient = load(gradients, i * gradients.shape[1] + j, remaining)
            accumulators = load(floats, accumulators_at, remaining) + gradient * gradient
            store(floats, accumulators_at, remaining, accumulators)
            weights = load(floats, weights_at, remaining)
            store(floats, weights_at, remaining, weights - lr * gradient / (sqrt(accumulators) + eps))
