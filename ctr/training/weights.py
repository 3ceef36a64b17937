"""A guard against absurd sample weights.

One example that weighs a million times the others would outweigh the whole stream: in the base rate, in the counts of
its FIDs, and in every optimizer's state. Weights have no fixed unit, so "absurd" is judged against the stream itself.

The typical weight is the 90th percentile of the recent weights. It is taken for each label, and the larger one counts,
because down-sampling gives one label a large weight that is honest however rare that label is. A weight of more than
1,000 times the typical one is taken for a mistake, and counts as the typical one. All others stay exact.

The recent weights are kept as they were given. So if the stream really changes its unit, the guard soon follows.
"""

from typing import NamedTuple, Self

import numpy as np

from ...common.arrays import Float32Array
from ..network.state import State, saved_array

MAX_RATIO = 1_000
RECENT_EXAMPLES = 4_096  # of each label
_FEWEST_WITNESSES = 8  # a weight is typical only if at least this many examples weigh as much


class RecentWeights(NamedTuple):
    """The last weights above zero of each label. It is never changed in place."""

    negatives: Float32Array = np.zeros(0, np.float32)
    positives: Float32Array = np.zeros(0, np.float32)

    def with_batch(self, labels: Float32Array, weights: Float32Array) -> "RecentWeights":
        """With several tasks, the first decides what is a negative. Any other label, or none, counts as a positive."""
        is_negative = (labels if labels.ndim == 1 else labels[:, 0]) == 0
        weighted = weights > 0
        negatives = np.concatenate([self.negatives, weights[weighted & is_negative]])
        positives = np.concatenate([self.positives, weights[weighted & ~is_negative]])
        return RecentWeights(negatives[-RECENT_EXAMPLES:], positives[-RECENT_EXAMPLES:])

    def typical(self) -> float:
        candidates = [
            _kth_largest(weights, max(len(weights) // 10, _FEWEST_WITNESSES))
            for weights in self
            if len(weights) >= 2 * _FEWEST_WITNESSES
        ]
        if candidates:
            return max(candidates)
        # The stream has only begun: take the lower median. The default weight, 1, votes too, so a lone first example
        # cannot vouch for itself.
        weights = np.concatenate([*self, [1]])
        return _kth_largest(weights, len(weights) // 2 + 1)

    def bound(self, weights: Float32Array) -> Float32Array:
        """Return the weights with each absurd one replaced."""
        typical = np.float32(self.typical())
        return np.where(weights > MAX_RATIO * typical, typical, weights)

    def state(self) -> State:
        return {name: weights.copy() for name, weights in self._asdict().items()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """A model that was published without recent weights starts with none."""
        return cls(**{name: saved_array(state, name, (-1,)) for name in cls._fields if name in state})


def _kth_largest(weights: np.ndarray, k: int) -> float:
    return float(np.partition(weights, -k)[-k])
