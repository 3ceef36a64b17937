"""Scores of a stream of predictions, in bounded memory."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from ..common.arrays import Float64Array, Int64Array, UInt64Array
from ..common.jit import kernel

# AUC comes from a histogram of log-odds. Predictions in one bin count as tied, which moves it by less than 1e-4.
_BINS = 2**14
_REACH = 16.0
_WINDOW_PARTS = 10

# A tally is one array: these sums, then the histogram of negatives and that of positives.
_ROWS, _WEIGHT, _CLICKS, _PREDICTED, _LOSS, _GROUP_WEIGHT, _GROUP_AUC, _HISTOGRAMS = range(8)


@dataclass(frozen=True)
class Scores:
    """A score is None where it is not defined, as AUC is not without both kinds of label.

    `normalised_entropy` is the log-loss over that of always predicting `positive_rate`: below 1 is better than that.
    `calibration` is predicted over observed clicks. `group_auc` is the mean AUC within groups, weighted by their size.
    """

    rows: int
    positive_rate: float | None
    auc: float | None
    group_auc: float | None
    log_loss: float | None
    normalised_entropy: float | None
    calibration: float | None


class Metrics:
    """Scores over the whole stream, and over about its last `window` rows.

    >>> metrics = Metrics()
    >>> metrics.add(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1]))
    >>> metrics.whole().auc
    0.75
    """

    def __init__(self, window: int = 20_000, bins: int = _BINS) -> None:
        self._part_rows = window / _WINDOW_PARTS
        self._past = np.zeros(_HISTOGRAMS + 2 * bins)
        self._parts = deque([np.zeros_like(self._past)])

    def add(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: UInt64Array | None = None,
    ) -> None:
        """Add a batch. A group is a run of rows with one value in `groups`, and must not span two batches."""
        if self._parts[-1][_ROWS] >= self._part_rows:
            self._parts.append(np.zeros_like(self._past))
            while sum(part[_ROWS] for part in self._parts) - self._parts[0][_ROWS] >= self._part_rows * _WINDOW_PARTS:
                self._past += self._parts.popleft()
        probabilities = np.clip(np.asarray(probabilities, np.float64), 1e-15, 1 - 1e-15)
        labels = np.array(labels, np.float64)
        weights = np.ones(len(labels)) if weights is None else np.array(weights, np.float64)
        if not len(probabilities) == len(labels) == len(weights) or not np.isfinite(probabilities).all():
            raise ValueError("Give one finite probability, one label and one weight for each row.")
        _add(self._parts[-1], probabilities, labels, weights)
        if groups is not None:
            group = np.cumsum(np.diff(groups, prepend=groups[:1]) != 0)
            _add_groups(self._parts[-1], probabilities, labels, weights, group, np.lexsort((probabilities, group)))

    def whole(self) -> Scores:
        return _scores(sum(self._parts, self._past))

    def calibration_curve(self, parts: int = 10) -> list[list[float]]:
        """Return the mean prediction and the click rate of each tenth of the rows, from the least likely up."""
        negatives, positives = sum(self._parts, self._past)[_HISTOGRAMS:].reshape(2, -1)
        middles = np.linspace(-_REACH, _REACH, 2 * len(positives) + 1)[1::2]
        weights, predicted = negatives + positives, 1 / (1 + np.exp(-middles))
        part = ((np.cumsum(weights) - weights / 2) * parts / (weights.sum() or 1)).astype(np.int64)
        totals = [np.bincount(part, each) for each in (weights, weights * predicted, positives)]
        return [
            [float(guess / weight), float(clicks / weight)]
            for weight, guess, clicks in zip(*totals, strict=True)
            if weight
        ]

    def recent(self) -> Scores:
        return _scores(np.sum(self._parts, axis=0))


def _scores(tally: Float64Array) -> Scores:
    rows, weight, clicks, predicted, loss, group_weight, group_auc = tally[:_HISTOGRAMS].tolist()
    negatives, positives = tally[_HISTOGRAMS:].reshape(2, -1)
    wins = float((positives * (np.cumsum(negatives) - negatives / 2)).sum())
    rate = _ratio(clicks, weight)
    entropy = -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate)) if rate and rate < 1 else 0
    return Scores(
        rows=int(rows),
        positive_rate=rate,
        auc=_ratio(wins, float(positives.sum() * negatives.sum())),
        group_auc=_ratio(group_auc, group_weight),
        log_loss=_ratio(loss, weight),
        normalised_entropy=_ratio(loss, weight * entropy),
        calibration=_ratio(predicted, clicks),
    )


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None


@kernel
def _add(tally: Float64Array, probabilities: Float64Array, labels: Float64Array, weights: Float64Array) -> None:
    bins = (len(tally) - _HISTOGRAMS) // 2
    for i in range(len(labels)):
        yes, no, label, weight = np.log(probabilities[i]), np.log1p(-probabilities[i]), labels[i], weights[i]
        tally[_ROWS] += 1
        tally[_WEIGHT] += weight
        tally[_CLICKS] += weight * label
        tally[_PREDICTED] += weight * probabilities[i]
        tally[_LOSS] -= weight * (label * yes + (1 - label) * no)
        at = _HISTOGRAMS + min(max(int((yes - no + _REACH) / (2 * _REACH) * bins), 0), bins - 1)
        tally[at] += weight * (1 - label)
        tally[at + bins] += weight * label


@kernel
def _add_groups(
    tally: Float64Array,
    probabilities: Float64Array,
    labels: Float64Array,
    weights: Float64Array,
    groups: Int64Array,
    order: Int64Array,
) -> None:
    negatives = positives = wins = tied_negatives = tied_positives = 0.0
    for rank, i in enumerate(order):
        tied_negatives += weights[i] * (1 - labels[i])
        tied_positives += weights[i] * labels[i]
        last = rank + 1 == len(order) or groups[order[rank + 1]] != groups[i]
        if last or probabilities[order[rank + 1]] != probabilities[i]:
            wins += tied_positives * (negatives + tied_negatives / 2)
            negatives, positives = negatives + tied_negatives, positives + tied_positives
            tied_negatives = tied_positives = 0.0
        if last:
            if negatives and positives:
                tally[_GROUP_WEIGHT] += negatives + positives
                tally[_GROUP_AUC] += (negatives + positives) * wins / (negatives * positives)
            negatives = positives = wins = 0.0
