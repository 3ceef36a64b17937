"""Dense features made from the store's counts of shows and of each task's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.arrays import BoolArray, Float32Array
from ...common.jit import inlined, kernel
from ...store.jit.simd import load, store
from .base_rate import BaseValue
from .tasks import Tasks

SMOOTHING = 2.0  # a FID's own click rate counts as much as the base rate once it has about this many clicks
LIGHT_SMOOTHING = 0.2
CENTRING_EXAMPLES = 5_000  # about how many examples the centre remembers
_BLOCK = 16  # examples
_SHOWS_SCALE = 0.25  # the logarithm of shows varies more than that of the odds


class CountFeatures:
    """Gives 1 + tasks features for each slot and half-life, and owns the moving average that centres them.

    The first is the logarithm of the FID's shows. A binary task's is the FID's smoothed log-odds of a click, less the
    base rate's. A task with squared loss has the FID's smoothed mean, as a logit, with its tails drawn in by asinh.

    Tasks differ in how much their rate varies between FIDs: one like says far more of a user than one click. So with
    several tasks every other half-life is smoothed lightly, and each task's last layer finds its own mix.
    """

    def __init__(self, slots: int, half_lives: Sequence[float], tasks: Tasks) -> None:
        self._tasks = tasks
        lives = len(half_lives)
        self.shape = (1 + len(tasks), slots, lives)
        """An example's features lie in this order."""
        self.width = (1 + len(tasks)) * slots * lives
        self.centre = np.zeros(self.width, np.float32)
        self._scales = np.repeat(np.array([_SHOWS_SCALE] + [1] * len(tasks), np.float32), slots * lives)

        longest_first = np.argsort(half_lives)[::-1].tolist()
        self._smoothing = np.full(lives, SMOOTHING, np.float32)
        self.thinned = range(0)
        """`Shape.thinned`. With several tasks the core reads only the longest half-life, to keep its cost down."""
        if len(tasks) > 1 and slots:
            self._smoothing[longest_first[1::2]] = LIGHT_SMOOTHING
            self.thinned = range(longest_first[0], self.width, lives)

    def __call__(self, counts: Float32Array) -> Float32Array:
        """Map (slots, examples, tasks * 2 * half-lives) counts to (examples, width) features."""
        base_rates = self._tasks.base_rates
        factors = [
            (base.mean, 2 / base.deviation) if isinstance(base, BaseValue) else (1 - base.rate, base.rate)
            for base in base_rates
        ]
        unit = np.float32(base_rates[0].mean_weight)  # the counts are sums of weights
        features = _ratios(
            np.ascontiguousarray(counts), unit, self._smoothing, np.array(factors, np.float32), self._tasks.is_value
        )
        np.log(features, out=features)
        features *= self._scales
        features -= self.centre
        return features

    def observe(self, features: Float32Array, examples_seen: int) -> None:
        """Move the centre towards a batch's features. Counts grow with the stream, so a fixed centre would not do."""
        sums = features.sum(0)
        self.centre += sums * (1 / max(len(features), min(examples_seen, CENTRING_EXAMPLES)))


@kernel
def _ratios(
    counts: Float32Array, unit: np.float32, smoothing: Float32Array, factors: Float32Array, is_value: BoolArray
) -> Float32Array:
    """Return the features before their logarithm is taken.

    A binary task's `factors` are what a click and a skip count. The other kind's are its mean, and 2 / its deviation.
    """
    slots, examples, _ = counts.shape
    tasks = len(is_value)
    lives = len(smoothing)
    width = slots * lives
    one = np.float32(1)
    per_show = one / unit
    priors = np.empty(width, np.float32)
    for j in range(width):
        priors[j] = smoothing[j % lives] * unit

    ratios = np.empty((examples, (1 + tasks) * width), np.float32)
    shows = np.empty((_BLOCK, width), np.float32)
    totals = np.empty((_BLOCK, width), np.float32)
    for start in range(0, examples, _BLOCK):
        block = min(_BLOCK, examples - start)
        for task in range(tasks):
            # Gather a few examples' counts into lines first, so that the loops below vectorise.
            for slot in range(slots):
                for line in range(block):
                    at = ((slot * examples + start + line) * tasks + task) * 2 * lives
                    store(shows, line * width + slot * lives, lives, load(counts, at, lives))
                    store(totals, line * width + slot * lives, lives, load(counts, at + lives, lives))
            for line in range(block):
                of_shows = ratios[start + line, :width]
                for j in range(width):  # the shows are those of the task that has the most labels
                    of_shows[j] = max(of_shows[j] if task else one, one + shows[line, j] * per_show)
                own = ratios[start + line, (1 + task) * width : (2 + task) * width]
                if is_value[task]:
                    _write_means(shows[line], totals[line], priors, factors[task, 0], factors[task, 1], own)
                else:
                    _write_odds(shows[line], totals[line], priors, factors[task, 0], factors[task, 1], own)
    return ratios


@inlined
def _write_odds(
    shows: Float32Array, clicks: Float32Array, priors: Float32Array, per_click: Any, per_skip: Any, odds: Float32Array
) -> None:
    for j in range(len(odds)):
        skips = max(shows[j] - clicks[j], np.float32(0))
        odds[j] = (priors[j] + clicks[j] * per_click) / (priors[j] + skips * per_skip)


@inlined
def _write_means(
    shows: Float32Array, totals: Float32Array, priors: Float32Array, mean: Any, scale: Any, ratios: Float32Array
) -> None:
    one = np.float32(1)
    for j in range(len(ratios)):  # at a rate of a half, a click stands for two examples
        logit = (totals[j] - shows[j] * mean) / (shows[j] + priors[j] + priors[j]) * scale
        size = min(abs(logit), np.float32(1e6))
        ratio = size + np.sqrt(one + size * size)
        ratios[j] = ratio if logit > 0 else one / ratio
