"""Dense features made from the store's counts of shows and clicks."""

import numpy as np

from ...common.arrays import Float32Array
from ...common.jit import kernel
from .base_rate import BaseRate

SMOOTHING = 2.0  # a FID's own click rate counts as much as the base rate once it has about this many clicks
CENTRING_EXAMPLES = 5_000  # about how many examples the centre remembers
_SHOWS_SCALE = 0.25  # the logarithm of shows varies more than that of the odds


class CountFeatures:
    """Gives two features for each slot and half-life, and owns the moving average that centres them.

    One is the logarithm of the FID's shows. The other is its smoothed log-odds of a click, less the base rate's.
    """

    def __init__(self, slots: int, half_lives: int) -> None:
        self.width = 2 * slots * half_lives
        self.centre = np.zeros(self.width, np.float32)
        self._scales = np.repeat(np.array([_SHOWS_SCALE, 1], np.float32), slots * half_lives)

    def __call__(self, counts: Float32Array, base_rate: BaseRate) -> Float32Array:
        """Map (slots, examples, 2 * half-lives) counts to (examples, width) features."""
        rate = base_rate.rate
        factors = np.array([1, (1 - rate) / SMOOTHING, rate / SMOOTHING], np.float32)
        factors *= 1 / base_rate.mean_weight  # the counts are sums of weights
        features = _ratios(counts, *factors)
        np.log(features, out=features)
        features *= self._scales
        features -= self.centre
        return features

    def observe(self, features: Float32Array, examples_seen: int) -> None:
        """Move the centre towards a batch's features. Counts grow with the stream, so a fixed centre would not do."""
        sums = features.sum(0)
        self.centre += sums * (1 / max(len(features), min(examples_seen, CENTRING_EXAMPLES)))


@kernel
def _ratios(counts: Float32Array, per_show: np.float32, per_click: np.float32, per_skip: np.float32) -> Float32Array:
    """Return the features before their logarithm is taken: all those of shows, then all those of odds."""
    slots, examples, _ = counts.shape
    half_lives = counts.shape[2] // 2
    one = np.float32(1)
    ratios = np.empty((examples, 2, slots, half_lives), np.float32)
    for example in range(examples):
        for slot in range(slots):
            for life in range(half_lives):
                shows = counts[slot, example, life]
                clicks = counts[slot, example, np.uint64(half_lives + life)]  # unsigned: no test for a negative index
                skips = max(shows - clicks, np.float32(0))
                ratios[example, 0, slot, life] = one + shows * per_show
                ratios[example, 1, slot, life] = (one + clicks * per_click) / (one + skips * per_skip)
    return ratios.reshape(examples, 2 * slots * half_lives)
