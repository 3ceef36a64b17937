"""Scores of a stream of predictions, in bounded memory. docs/models.md defines each score.

No prediction is kept. Each is added to a tally: one array of a few sums, followed by two histograms of the logits, of
the negatives and of the positives. Tallies of parts of a stream add up to the tally of the whole.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from ..common.arrays import Float64Array, Int64Array, UInt64Array
from ..common.auc import auc, sorted_auc
from ..common.errors import InputError
from ..common.jit import kernel

_BINS = 2**14  # predictions in one bin count as tied, which moves the AUC by less than 1e-4
_MAX_LOGIT = 16.0  # the histograms span plus and minus this
_WINDOW_PARTS = 10

# Indices into a tally.
_ROWS, _WEIGHT, _CLICKS, _PREDICTED, _LOSS, _GROUP_WEIGHT, _GROUP_AUC, _HISTOGRAMS = range(8)


@dataclass(frozen=True)
class Scores:
    """A score is None where it is not defined, such as the AUC of examples that all have one label.

    `normalised_entropy` is the log-loss divided by that of always predicting `positive_rate`; below 1 beats that.
    `calibration` is predicted clicks divided by observed clicks.
    `group_auc` is the mean of the AUCs within groups, weighted by the groups' sizes.
    """

    rows: int
    positive_rate: float | None
    auc: float | None
    group_auc: float | None
    log_loss: float | None
    normalised_entropy: float | None
    calibration: float | None


class Metrics:
    """Scores over the whole stream, and over about its last `window` examples.

    It owns a tally for each tenth of the window, and one for all that came before.

    >>> metrics = Metrics()
    >>> metrics.add(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1]))
    >>> metrics.whole().auc
    0.75
    """

    def __init__(self, window: int = 20_000, bins: int = _BINS) -> None:
        self._window = window
        self._past = np.zeros(_HISTOGRAMS + 2 * bins)
        self._parts = deque([np.zeros_like(self._past)])

    def add(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: UInt64Array | None = None,
    ) -> None:
        """Add a batch. A group is a run of examples with one value in `groups`, and must not span two batches."""
        probabilities = np.clip(np.asarray(probabilities, np.float64), 1e-15, 1 - 1e-15)
        labels = np.array(labels, np.float64)
        weights = np.ones(labels.shape) if weights is None else np.array(weights, np.float64)
        same_shape = labels.ndim == 1 and probabilities.shape == labels.shape == weights.shape
        if not same_shape or not np.isfinite(probabilities).all():
            raise InputError("Give one finite probability, one label and one weight for each row, in flat arrays.")
        if groups is not None and len(groups) != len(labels):
            raise InputError("Give one group for each row.")

        tally = self._current_tally()
        _add_examples(tally, probabilities, labels, weights)
        if groups is not None:
            _add_groups(tally, probabilities, weights * labels, weights * (1 - labels), np.asarray(groups))

    def _current_tally(self) -> Float64Array:
        """Return the newest part. If that is full, begin another, and retire those that the window no longer needs."""
        if self._parts[-1][_ROWS] >= self._window / _WINDOW_PARTS:
            self._parts.append(np.zeros_like(self._past))
            while sum(part[_ROWS] for part in self._parts) - self._parts[0][_ROWS] >= self._window:
                self._past += self._parts.popleft()
        return self._parts[-1]

    def whole(self) -> Scores:
        return _scores(sum(self._parts, self._past))

    def recent(self) -> Scores:
        return _scores(np.sum(self._parts, axis=0))

    def calibration_curve(self, parts: int = 10) -> list[list[float]]:
        """Sort the examples by prediction into equal parts, and return each one's mean prediction and click rate."""
        negatives, positives = sum(self._parts, self._past)[_HISTOGRAMS:].reshape(2, -1)
        weights = negatives + positives
        bin_middles = np.linspace(-_MAX_LOGIT, _MAX_LOGIT, 2 * len(weights) + 1)[1::2]
        predicted = 1 / (1 + np.exp(-bin_middles))
        weight_below = np.cumsum(weights) - weights / 2
        part_of_bin = (weight_below * parts / (weights.sum() or 1)).astype(np.int64)
        totals = [np.bincount(part_of_bin, each) for each in (weights, weights * predicted, positives)]
        return [
            [float(expected / weight), float(clicks / weight)]
            for weight, expected, clicks in zip(*totals, strict=True)
            if weight
        ]


def _scores(tally: Float64Array) -> Scores:
    rows, weight, clicks, predicted, loss, group_weight, group_auc = tally[:_HISTOGRAMS].tolist()
    negatives, positives = tally[_HISTOGRAMS:].reshape(2, -1)
    rate = _ratio(clicks, weight)
    entropy = 0.0
    if rate is not None and 0 < rate < 1:
        entropy = -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))
    return Scores(
        rows=int(rows),
        positive_rate=rate,
        auc=auc(np.arange(len(positives)), positives, negatives),
        group_auc=_ratio(group_auc, group_weight),
        log_loss=_ratio(loss, weight),
        normalised_entropy=_ratio(loss, weight * entropy),
        calibration=_ratio(predicted, clicks),
    )


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _add_groups(
    tally: Float64Array,
    probabilities: Float64Array,
    positives: Float64Array,
    negatives: Float64Array,
    groups: np.ndarray,
) -> None:
    starts_group = np.ones(len(groups), bool)
    starts_group[1:] = groups[1:] != groups[:-1]
    bounds = np.append(np.flatnonzero(starts_group), len(groups))
    order = np.lexsort((probabilities, np.cumsum(starts_group)))
    _add_sorted_groups(tally, probabilities[order], positives[order], negatives[order], bounds)


@kernel
def _add_sorted_groups(
    tally: Float64Array, predictions: Float64Array, positives: Float64Array, negatives: Float64Array, bounds: Int64Array
) -> None:
    for index in range(len(bounds) - 1):
        group = slice(bounds[index], bounds[index + 1])
        area = sorted_auc(predictions[group], positives[group], negatives[group])
        if not np.isnan(area):
            weight = positives[group].sum() + negatives[group].sum()
            tally[_GROUP_WEIGHT] += weight
            tally[_GROUP_AUC] += weight * area


@kernel
def _add_examples(
    tally: Float64Array, probabilities: Float64Array, labels: Float64Array, weights: Float64Array
) -> None:
    bins = (len(tally) - _HISTOGRAMS) // 2
    for i in range(len(labels)):
        label = labels[i]
        weight = weights[i]
        log_positive = np.log(probabilities[i])
        log_negative = np.log1p(-probabilities[i])
        tally[_ROWS] += 1
        tally[_WEIGHT] += weight
        tally[_CLICKS] += weight * label
        tally[_PREDICTED] += weight * probabilities[i]
        tally[_LOSS] -= weight * (label * log_positive + (1 - label) * log_negative)
        logit = log_positive - log_negative
        bin_index = min(max(int((logit + _MAX_LOGIT) / (2 * _MAX_LOGIT) * bins), 0), bins - 1)
        tally[_HISTOGRAMS + bin_index] += weight * (1 - label)
        tally[_HISTOGRAMS + bins + bin_index] += weight * label
