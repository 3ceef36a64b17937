"""The click rate and the mean weight of the recent stream, which every prediction starts from."""

import math

import numpy as np

from ...common.arrays import Float32Array

FIRST_GUESS = 0.2  # of the click rate, before any label
_GUESS_EXAMPLES = 2  # the guess counts as this many examples

# The averages remember enough examples to hold this many clicks, so that a rare click rate is steady too.
_MEMORY_CLICKS = 1_000
_SHORTEST_MEMORY = 20_000
_LONGEST_MEMORY = 256_000


class BaseRate:
    """Moving averages of an example's weight and of its weighted label.

    `totals` holds the number of examples seen, then each of the two averages times that number. Until the stream is
    longer than the memory, those are plain sums.
    """

    def __init__(self) -> None:
        self.totals = np.zeros(3)

    @property
    def rows(self) -> int:
        """The number of examples seen."""
        return int(self.totals[0])

    @property
    def mean_weight(self) -> float:
        rows, weight, _ = self.totals.tolist()
        return weight / rows if weight else 1.0

    @property
    def rate(self) -> float:
        _, weight, clicks = self.totals.tolist()
        guess_weight = _GUESS_EXAMPLES * self.mean_weight
        return (clicks + FIRST_GUESS * guess_weight) / (weight + guess_weight)

    @property
    def logit(self) -> float:
        rate = min(self.rate, 1 - 1e-15)
        return math.log(rate / (1 - rate))

    def observe(self, labels: Float32Array, weights: Float32Array) -> None:
        sums = np.array([len(labels), weights.sum(), labels @ weights], np.float64)
        weighted_examples = np.count_nonzero(weights)  # an example of weight 0 tells nothing, so it ages nothing

        rate = self.rate
        memory = _MEMORY_CLICKS / max(min(rate, 1 - rate), _MEMORY_CLICKS / _LONGEST_MEMORY)
        memory = max(memory, _SHORTEST_MEMORY)
        rows = self.totals[0] + sums[0]
        share = min(weighted_examples / memory, 1.0)  # of the new averages that this batch makes up
        if share <= sums[0] / rows:
            self.totals += sums
        else:
            self.totals[:] = rows * ((1 - share) * self.totals / self.totals[0] + share * sums / sums[0])
            self.totals[0] = rows
