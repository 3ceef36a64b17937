"""Dense features made from the store's counts of shows and of each task's labels."""

import numpy as np

from ...common.arrays import BoolArray, Float32Array
from ...common.jit import kernel
from .base_rate import BaseValue
from .tasks import Tasks

SMOOTHING = 2.0  # a FID's own click rate counts as much as the base rate once it has about this many clicks
VALUE_SMOOTHING = 4.0  # its own mean value counts as much as the stream's once it has this many examples
CENTRING_EXAMPLES = 5_000  # about how many examples the centre remembers
_SHOWS_SCALE = 0.25  # the logarithm of shows varies more than that of the odds


class CountFeatures:
    """Gives 1 + tasks features for each slot and half-life, and owns the moving average that centres them.

    The first is the logarithm of the FID's shows. A binary task's is the FID's smoothed log-odds of a click, less the
    base rate's. A task with squared loss has the FID's smoothed mean, as a logit, with its tails drawn in by asinh.
    """

    def __init__(self, slots: int, half_lives: int, tasks: Tasks) -> None:
        self._tasks = tasks
        self._is_value = np.array([target.loss == "mse" for target in tasks.targets])
        self.shape = (1 + len(tasks), slots, half_lives)
        """An example's features lie in this order."""
        self.width = (1 + len(tasks)) * slots * half_lives
        self.centre = np.zeros(self.width, np.float32)
        self._scales = np.repeat(np.array([_SHOWS_SCALE] + [1] * len(tasks), np.float32), slots * half_lives)

    def __call__(self, counts: Float32Array) -> Float32Array:
        """Map (slots, examples, tasks * 2 * half-lives) counts to (examples, width) features."""
        per_weight = 1 / self._tasks.base_rates[0].mean_weight  # the counts are sums of weights
        factors = [
            (base.mean, 2 / base.deviation)
            if isinstance(base, BaseValue)
            else ((1 - base.rate) * per_weight / SMOOTHING, base.rate * per_weight / SMOOTHING)
            for base in self._tasks.base_rates
        ]
        features = _ratios(counts, np.float32(per_weight), np.array(factors, np.float32), self._is_value)
        np.log(features, out=features)
        features *= self._scales
        features -= self.centre
        return features

    def observe(self, features: Float32Array, examples_seen: int) -> None:
        """Move the centre towards a batch's features. Counts grow with the stream, so a fixed centre would not do."""
        sums = features.sum(0)
        self.centre += sums * (1 / max(len(features), min(examples_seen, CENTRING_EXAMPLES)))


@kernel
def _ratios(counts: Float32Array, per_show: np.float32, factors: Float32Array, is_value: BoolArray) -> Float32Array:
    """Return the features before their logarithm is taken.

    A binary task's `factors` are what a click and a skip count. The other kind's are its mean, and 2 / its deviation.
    """
    slots, examples, _ = counts.shape
    tasks = len(is_value)
    half_lives = counts.shape[2] // (2 * tasks)
    zero = np.float32(0)
    one = np.float32(1)
    value_prior = np.float32(VALUE_SMOOTHING) / per_show
    ratios = np.empty((examples, 1 + tasks, slots, half_lives), np.float32)
    for example in range(examples):
        for task in range(tasks):
            first = factors[task, 0]
            second = factors[task, 1]
            for slot in range(slots):
                for life in range(half_lives):
                    at = 2 * task * half_lives + life
                    shows = counts[slot, example, np.uint64(at)]  # unsigned: no test for a negative index
                    total = counts[slot, example, np.uint64(at + half_lives)]
                    if is_value[task]:
                        logit = (total - shows * first) / (shows + value_prior) * second
                        size = min(abs(logit), np.float32(1e6))
                        ratio = size + np.sqrt(one + size * size)
                        ratio = ratio if logit > 0 else one / ratio
                    else:
                        ratio = (one + total * first) / (one + max(shows - total, zero) * second)
                    ratios[example, 1 + task, slot, life] = ratio
                    # The shows are those of the task that has the most labels.
                    most = ratios[example, 0, slot, life] if task else zero
                    ratios[example, 0, slot, life] = max(most, one + shows * per_show)
    return ratios.reshape(examples, (1 + tasks) * slots * half_lives)
