"""The mean label and the mean weight of a task's recent examples, which every prediction starts from."""

import math

import numpy as np

from ...common.arrays import Float32Array, Float64Array
from ...common.jit import kernel

FIRST_GUESS = 0.2  # of the click rate, before any label
_GUESS_EXAMPLES = 2  # the guess counts as this many examples
TOTALS = 5

# The averages remember enough examples to hold this many clicks, so that a rare click rate is steady too.
_MEMORY_CLICKS = 1_000
_SHORTEST_MEMORY = 20_000
_LONGEST_MEMORY = 256_000

_VALUE_MEMORY = 50_000
_FEWEST_VALUES = 100  # with fewer, the deviation is not yet known
_FEWEST_DEVIATIONS = 30  # a label this near to the mean is never bounded


class BaseRate:
    """Moving averages of a binary task's examples.

    `totals` holds the number of examples seen, then four averages times that number: of an example's weight, of its
    weighted label, of its having a label, and of its weighted squared label. Until the stream is longer than the
    memory, those are plain sums.
    """

    def __init__(self, totals: Float64Array | None = None) -> None:
        self.totals = np.zeros(TOTALS) if totals is None else totals

    @property
    def rows(self) -> int:
        """The number of examples seen, with a label or without."""
        return int(self.totals[0])

    @property
    def labelled(self) -> float:
        """About how many of them had a label."""
        return float(self.totals[3])

    @property
    def mean_weight(self) -> float:
        _, weight, _, labelled, _ = self.totals.tolist()
        return weight / labelled if weight else 1.0

    @property
    def rate(self) -> float:
        _, weight, clicks, _, _ = self.totals.tolist()
        guess_weight = _GUESS_EXAMPLES * self.mean_weight
        return (clicks + FIRST_GUESS * guess_weight) / (weight + guess_weight)

    @property
    def logit(self) -> float:
        rate = min(self.rate, 1 - 1e-15)
        return math.log(rate / (1 - rate))

    @property
    def memory(self) -> float:
        """About how many labelled examples the averages remember."""
        rate = self.rate
        return max(_MEMORY_CLICKS / max(min(rate, 1 - rate), _MEMORY_CLICKS / _LONGEST_MEMORY), _SHORTEST_MEMORY)

    def observe(self, labels: Float32Array, weights: Float32Array) -> None:
        """Add some examples. A label is NaN where it is missing."""
        examples = len(labels)
        sums, weighted_examples = _sums(np.ascontiguousarray(labels), np.ascontiguousarray(weights))
        rows = self.totals[0] + examples
        # The batch's share of the new averages. An example of weight 0 tells nothing, so it ages nothing.
        share = min(weighted_examples / self.memory, 1.0)
        if share <= examples / rows:
            self.totals += sums
        else:
            self.totals[:] = rows * ((1 - share) * self.totals / self.totals[0] + share * sums / examples)
            self.totals[0] = rows


class BaseValue(BaseRate):
    """The same for a task with squared loss. It learns standardised labels, so their scale and offset do not matter."""

    @property
    def rate(self) -> float:
        """A standardised label is learned like a click whose rate is a half (see `tasks.py`)."""
        return 0.5

    @property
    def memory(self) -> float:
        return _VALUE_MEMORY

    @property
    def mean(self) -> float:
        _, weight, total, _, _ = self.totals.tolist()
        return total / weight if weight else 0.0

    @property
    def deviation(self) -> float:
        """It is never zero, nor as small as the rounding of the labels."""
        _, weight, _, _, squares = self.totals.tolist()
        mean = self.mean
        variance = squares / weight - mean * mean if weight else 0.0
        return math.sqrt(max(variance, 1e-14 * mean * mean, 1e-30))

    def bound(self, labels: Float32Array) -> Float32Array:
        """Clip labels so that no single one can much more than double the variance.

        If the stream really changes its scale, whole batches are at the bound, which then widens fast.
        """
        labelled = min(self.labelled, _VALUE_MEMORY)
        centre = self.mean
        deviation = self.deviation
        if labelled < _FEWEST_VALUES or deviation <= 1e-6 * abs(centre) + 1e-14:  # so judge by the batch itself
            known = labels[~np.isnan(labels)]
            if len(known) < 3:
                return labels
            centre = float(np.median(known))
            deviation = float(np.quantile(np.abs(known - centre), 0.95, method="lower"))
            if not deviation:
                return labels
        reach = deviation * max(math.sqrt(labelled), _FEWEST_DEVIATIONS)
        return labels.clip(centre - reach, centre + reach)


@kernel
def _sums(labels: Float32Array, weights: Float32Array) -> tuple[Float64Array, int]:
    """Return what these examples add to `BaseRate.totals`, and how many of them have a label and a weight."""
    sums = np.zeros(TOTALS)
    sums[0] = len(labels)
    weighted_examples = 0
    for example in range(len(labels)):
        label = np.float64(labels[example])
        weight = np.float64(weights[example])
        if not np.isnan(label):
            sums[1] += weight
            sums[2] += weight * label
            sums[3] += 1
            sums[4] += weight * label * label
            weighted_examples += 1 if weight > 0 else 0
    return sums, weighted_examples
