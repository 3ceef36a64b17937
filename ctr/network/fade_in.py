"""How the vectors of a slot that joins a trained network enter it gradually.

Such a slot's vectors are not zero: a new FID has a small random one, and a slot that shares another's embedding rows
has trained ones. The linear and pairwise terms have no weight for each slot that could start at zero. So the vectors
themselves are multiplied by a gain, which rises from 0 to 1. Their gradients are not, so they learn from the start.
"""

import numpy as np

from ...common.arrays import Float32Array
from ...featurizer import Batch
from .state import State, saved_array

FADE_IN_EXAMPLES = 2_000


class FadeIn:
    """Owns `full_at`: for each slot, how many examples the network will have seen when its gain reaches 1."""

    def __init__(self, slots: int) -> None:
        self._full_at = np.zeros(slots, np.int64)
        self._all_full_at = 0

    def __call__(self, pooled: Float32Array, batch: Batch, examples_seen: int) -> Float32Array:
        """Apply the gains to a batch's pooled matrix."""
        if examples_seen >= self._all_full_at:
            return pooled
        gains = np.minimum(1 - (self._full_at - examples_seen) / FADE_IN_EXAMPLES, 1).astype(np.float32)
        return pooled * gains.repeat(len(batch) * np.array(batch.depths))[:, None]

    def state(self) -> State:
        """A network that has never grown has no entry."""
        return {"full_at": self._full_at.copy()} if self._all_full_at else {}

    def restore(self, state: State) -> None:
        self._full_at[:] = saved_array(state, "full_at", self._full_at.shape) if "full_at" in state else 0
        self._all_full_at = int(self._full_at.max())
