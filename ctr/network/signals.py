"""From a batch's counts and labels to features of a steady scale, by statistics of the stream so far."""

import math

import numpy as np

from ...common.arrays import Float32Array
from ...common.jit import kernel

FIRST_GUESS = 0.2  # of the click rate, before any label
SMOOTHING = 2.0  # a FID's own rate counts as much as the base rate once it has about this many clicks
CENTRING_ROWS = 5_000


class BaseRate:
    def __init__(self) -> None:
        self.totals = np.zeros(3)  # rows, weight, clicks

    @property
    def rows(self) -> int:
        return int(self.totals[0])

    @property
    def mean_weight(self) -> float:
        rows, weight, _ = self.totals.tolist()
        return weight / rows if weight else 1.0

    @property
    def rate(self) -> float:
        (_, weight, clicks), unit = self.totals.tolist(), self.mean_weight
        return (clicks + 2 * FIRST_GUESS * unit) / (weight + 2 * unit)

    @property
    def log_odds(self) -> float:
        rate = min(self.rate, 1 - 1e-15)
        return math.log(rate / (1 - rate))

    def observe(self, labels: Float32Array, weights: Float32Array) -> None:
        self.totals += np.array([len(labels), weights.sum(), labels @ weights])


class CountFeatures:
    """For each field and half-life: the log of its shows, and its smoothed log-odds of a click over the base rate's."""

    def __init__(self, fields: int, half_lives: int) -> None:
        self.centre = np.zeros(2 * fields * half_lives, np.float32)
        self._scales = np.repeat(np.array([1 / 4, 1], np.float32), fields * half_lives)

    def __call__(self, counts: Float32Array, base: BaseRate) -> Float32Array:
        """`counts` is (fields, rows, 2 * half-lives)."""
        unit, rate = 1 / base.mean_weight, base.rate
        features = _ratios(counts, *np.array([1, (1 - rate) / SMOOTHING, rate / SMOOTHING], np.float32) * unit)
        np.log(features, out=features)
        features *= self._scales
        features -= self.centre
        return features

    def observe(self, features: Float32Array, rows_so_far: int) -> None:
        """Counts grow, so the centre follows them."""
        self.centre += features.sum(0) * min(1 / len(features), 1 / min(rows_so_far, CENTRING_ROWS))


@kernel
def _ratios(counts: Float32Array, per_show: np.float32, per_click: np.float32, per_skip: np.float32) -> Float32Array:
    fields, rows, lives, one = counts.shape[0], counts.shape[1], counts.shape[2] // 2, np.float32(1)
    ratios = np.empty((rows, 2, fields, lives), np.float32)
    for row in range(rows):
        for field in range(fields):
            for life in range(lives):
                shows, clicks = counts[field, row, life], counts[field, row, np.uint64(lives + life)]
                skips = max(shows - clicks, np.float32(0))
                ratios[row, 0, field, life] = one + shows * per_show
                ratios[row, 1, field, life] = (one + clicks * per_click) / (one + skips * per_skip)
    return ratios.reshape(rows, 2 * fields * lives)
