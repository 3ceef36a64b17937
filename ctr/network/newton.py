"""One task's regression in the last layer, which learns online by Newton's method.

Its inputs are the dense features, a constant 1, and the model's terms:

    logit = base rate's logit + dense . dense weights + bias + terms . term weights

The dense weights and the bias start at 0. The term weights start at 1, and fall if a term only adds noise.

Counts at several half-lives are nearly collinear, so gradient descent would need many passes to weigh them. Newton's
method needs a few batches, and it keeps the predictions calibrated. For every 128 examples or more, the layer steps:

    weights -= inverse(Hessian + L2 penalty) @ gradient

The gradient is that of those examples alone. The Hessian is summed over the stream, with old examples fading out, so
steps shrink as evidence grows, as in a Kalman filter. Inverting is the costly part. New examples therefore wait beside
the Hessian, and are added to it only when they would change its diagonal by a good share.

A whole Hessian grows with the square of the inputs. So past a few hundred, only blocks of neighbouring inputs are kept.
Each block then steps as if it were alone. Blocks that say the same overshoot together in the first batches, and the
limit on a step's length keeps that small.
"""

from typing import NamedTuple

import numpy as np

from ...common.arrays import Float32Array, joined
from ...common.jit import kernel
from . import block_diagonal
from .base_rate import BaseRate
from .state import State, copied, load_into, prefixed, saved_array

# The L2 penalty of the dense weights grows with their number, to keep the logit's prior variance constant.
DENSE_L2 = 10.0
DENSE_L2_PER_FEATURE = 0.4
BIAS_L2 = 1.0
TERM_L2 = 30.0

MEMORY_EXAMPLES = 256_000  # about how many examples the Hessian remembers
_EXAMPLES_PER_STEP = 128
_LONGEST_STEP = 2.0  # the most that one step may move the logit of one of its own examples
_STALE_SHARE = 0.1  # invert again when the bias's entry has grown by this share, or another by three times as much
_SAMPLING_EXAMPLES = 32_000  # after k times this many examples, the Hessian takes only one example in k + 1


class Examples(NamedTuple):
    """The layer's inputs, with the first and second derivative of each example's loss by its logit."""

    dense: Float32Array
    terms: Float32Array
    gradients: Float32Array
    hessians: Float32Array


class NewtonLayer:
    """Owns the weights, the Hessian and its inverse, and the examples that have not yet reached them.

    `weights` holds the dense weights, then the bias, then the term weights.
    """

    def __init__(self, dense: int, terms: int, base_rate: BaseRate) -> None:
        self._dense = dense
        self._base_rate = base_rate
        self._prior = np.array([0] * dense + [0] + [1] * terms, np.float32)
        dense_l2 = DENSE_L2 + DENSE_L2_PER_FEATURE * dense
        self._l2 = np.array([dense_l2] * dense + [BIAS_L2] + [TERM_L2] * terms, np.float32)
        size = len(self._prior)
        self.weights = self._prior.copy()
        self.hessian = block_diagonal.zeros(size)

        self._inverse = np.zeros_like(self.hessian)
        self._inverted_diagonal = np.zeros(size, np.float32)  # of the matrix that was inverted
        self._waiting: list[Examples] = []  # too few for a step so far

        # What the steps since the last inversion add to the Hessian: F.T @ F, where F stacks the factors.
        self._new_factors: list[Float32Array] = []
        self._new_diagonal = np.zeros(size, np.float32)
        self._new_examples = 0

    def learn(self, examples: Examples) -> None:
        self._waiting.append(examples)
        count = sum(len(each.terms) for each in self._waiting)
        if count < _EXAMPLES_PER_STEP:
            return
        examples = _concatenate(self._waiting)
        self._waiting = []

        stride = 1 + min(self._base_rate.rows, MEMORY_EXAMPLES) // _SAMPLING_EXAMPLES
        gradient, factor, diagonal = _sum_derivatives(*examples, stride)
        self._new_factors.append(factor)
        self._new_diagonal += diagonal
        self._new_examples += count
        outgrown = _has_outgrown(self._new_diagonal, self._inverted_diagonal, self._dense)
        if outgrown or self._new_examples > _STALE_SHARE * MEMORY_EXAMPLES:
            self._invert()
        _step(self.weights, self._prior, self._l2, self._inverse, gradient, examples.dense, examples.terms)

    def _invert(self) -> None:
        factor = np.concatenate(self._new_factors)
        self.hessian *= (1 - 1 / MEMORY_EXAMPLES) ** self._new_examples
        for rows, block in block_diagonal.blocks(self.hessian):
            block += factor[:, rows].T @ factor[:, rows]
            # The small extra on the diagonal outweighs float32's rounding, which could make the matrix indefinite.
            self._inverted_diagonal[rows] = self._l2[rows] + (1 + 1e-4) * block.diagonal()
            matrix = block.copy()
            np.fill_diagonal(matrix, self._inverted_diagonal[rows])
            self._inverse[rows, : len(block)] = np.linalg.inv(matrix)
        self._new_factors = []
        self._new_diagonal[:] = 0
        self._new_examples = 0

    def _fixed_size_resume_arrays(self) -> State:
        return {
            "inverse": self._inverse,
            "inverted_diagonal": self._inverted_diagonal,
            "new_diagonal": self._new_diagonal,
        }

    def resume_state(self) -> State:
        """Return all that the layer holds beside `weights` and `hessian`."""
        state = self._fixed_size_resume_arrays()
        state["new_examples"] = np.array([self._new_examples])
        if self._new_factors:
            state["new_factor"] = joined(self._new_factors)
        if self._waiting:
            state |= prefixed("waiting.", _concatenate(self._waiting)._asdict())
        return copied(state)

    def restore_resume_state(self, state: State) -> None:
        load_into(self._fixed_size_resume_arrays(), state)
        self._new_examples = int(saved_array(state, "new_examples", ()))
        self._new_factors = []
        if "new_factor" in state:
            self._new_factors.append(saved_array(state, "new_factor", (-1, len(self.weights))))
        self._waiting = []
        if "waiting.terms" in state:
            count = len(state["waiting.terms"])
            shapes = [(count, self._dense), (count, len(self.weights) - self._dense - 1), (count,), (count,)]
            named = zip(Examples._fields, shapes, strict=True)
            self._waiting.append(Examples(*(saved_array(state, f"waiting.{name}", shape) for name, shape in named)))


def _concatenate(parts: list[Examples]) -> Examples:
    return Examples(*map(joined, zip(*parts, strict=True)))


@kernel
def weighted_sums(weights: Float32Array, dense: Float32Array, terms: Float32Array) -> Float32Array:
    """Return each example's logit, given dense weights, a bias and term weights. Unlike BLAS, it wakes no threads."""
    logits = np.empty(len(terms), np.float32)
    bias_at = dense.shape[1]
    for example in range(len(terms)):
        total = weights[bias_at]
        for j in range(bias_at):
            total += dense[example, j] * weights[j]
        for j in range(terms.shape[1]):
            total += terms[example, j] * weights[bias_at + 1 + j]
        logits[example] = total
    return logits


@kernel
def _sum_derivatives(
    dense: Float32Array, terms: Float32Array, gradients: Float32Array, hessians: Float32Array, stride: int
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the weights' gradient; a factor F such that F.T @ F is their Hessian; and that Hessian's diagonal.

    The Hessian is estimated from one example in every `stride`.
    """
    bias_at = dense.shape[1]
    size = bias_at + 1 + terms.shape[1]
    sampled = (len(terms) + stride - 1) // stride
    gradient = np.zeros(size, np.float32)
    factor = np.empty((sampled, size), np.float32)
    diagonal = np.zeros(size, np.float32)
    inputs = np.ones(size, np.float32)
    for example in range(len(terms)):
        for j in range(bias_at):
            inputs[j] = dense[example, j]
        for j in range(terms.shape[1]):
            inputs[bias_at + 1 + j] = terms[example, j]
        for j in range(size):
            gradient[j] += gradients[example] * inputs[j]
        if example % stride == 0:
            root = np.float32(np.sqrt(hessians[example] * len(terms) / sampled))
            for j in range(size):
                factor[example // stride, j] = root * inputs[j]
                diagonal[j] += (root * inputs[j]) ** 2
    return gradient, factor, diagonal


@kernel
def _has_outgrown(new_diagonal: Float32Array, inverted_diagonal: Float32Array, bias_at: int) -> bool:
    for j in range(len(new_diagonal)):
        share = _STALE_SHARE if j == bias_at else 3 * _STALE_SHARE
        if new_diagonal[j] >= share * inverted_diagonal[j]:
            return True
    return False


@kernel
def _step(
    weights: Float32Array,
    prior: Float32Array,
    l2: Float32Array,
    inverse: Float32Array,
    gradient: Float32Array,
    dense: Float32Array,
    terms: Float32Array,
) -> None:
    """Take one Newton step in place, shortened if it would move an example's logit too far."""
    # As much of the evidence as fades during these examples is replaced by the pull of the prior.
    faded = 1 - (1 - 1 / MEMORY_EXAMPLES) ** len(terms)
    for j in range(len(weights)):
        gradient[j] += faded * l2[j] * (weights[j] - prior[j])
    step = np.empty_like(weights)
    block_size = inverse.shape[1]
    for i in range(len(weights)):
        of_block = gradient[i - i % block_size :][:block_size]
        total = np.float32(0)
        for j in range(len(of_block)):
            total += inverse[i, j] * of_block[j]
        step[i] = total
    longest = _LONGEST_STEP
    for change in weighted_sums(step, dense, terms):
        longest = max(longest, abs(change))
    for j in range(len(weights)):
        weights[j] -= step[j] * (_LONGEST_STEP / longest)
