"""Scores of a stream of predictions, in bounded memory. docs/models.md defines each score.

No prediction is kept. Each is added to a tally: one array of a few sums, followed by two histograms of the logits, of
the negatives and of the positives. Tallies of parts of a stream add up to the tally of the whole.

A new model predicts its first batch before it has seen any label, so that prediction is a blind guess. If the guess is
far off, as 0.2 is for a rate of 0.005, that one batch outweighs thousands of examples in the log-loss, the calibration
and the RMSE. It is then left out of those. It still counts in the rows, the label rate and the AUC.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..common.arrays import Float64Array, Int64Array, UInt64Array
from ..common.auc import sorted_auc
from ..common.errors import InputError, quote
from ..common.jit import kernel

NO_WINDOW = 2**62  # with this window, a `Metrics` keeps no tallies of recent examples
_BINS = 2**14  # predictions in one bin count as tied, which moves the AUC by less than 1e-4
_MAX_LOGIT = 16.0  # the histograms span plus and minus this
_WINDOW_PARTS = 10
_FAR_OFF = 3  # a guess is far off if it expects this many times as many of one label as there are

# Indices into a tally. The sums from _WEIGHT to _LOSS leave out a guess that was far off.
_ROWS, _GUESSED, _ALL_WEIGHT, _ALL_LABELS, _GROUP_WEIGHT, _GROUP_AUC, _POSITIVES = range(7)
_WEIGHT, _LABELS, _SQUARES, _PREDICTED, _LOSS, _HISTOGRAMS = range(7, 13)


@dataclass(frozen=True)
class Scores:
    """A score is None where it is not defined: the AUC of examples that all have one label, or of a squared loss.

    `rows` counts the examples that have a label. `guessed_rows` of them got a blind guess that was far off, and
    `positive_rows` are positive. These three counts ignore the weights.
    `base_log_loss` is that of always predicting the observed rate, and `base_rmse` of always predicting the mean.
    `normalised_entropy` is the log-loss divided by `base_log_loss`; below 1 beats the base rate.
    `calibration` is predicted clicks divided by observed clicks.
    `group_auc` is the mean of the AUCs within groups, weighted by the groups' sizes.
    """

    rows: int
    positive_rate: float | None = None
    auc: float | None = None
    group_auc: float | None = None
    log_loss: float | None = None
    normalised_entropy: float | None = None
    calibration: float | None = None
    base_log_loss: float | None = None
    rmse: float | None = None
    base_rmse: float | None = None
    mean_label: float | None = None
    mean_prediction: float | None = None
    guessed_rows: int = 0
    positive_rows: int | None = None


class Metrics:
    """One task's scores over the whole stream, and over about its last `window` examples.

    It owns a tally for each tenth of the window, and one for all that came before. `loss` is "bce" or "mse".

    >>> metrics = Metrics()
    >>> metrics.add(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1]))
    >>> metrics.whole().auc
    0.75
    """

    def __init__(self, window: int = 20_000, bins: int = _BINS, loss: str = "bce") -> None:
        if loss not in ("bce", "mse"):
            raise InputError(f'The loss should be "bce" or "mse", not {quote(loss)}.')
        self.loss = loss
        self.expects_guess = False
        """Whether the next labelled batch was predicted by a model that had seen no label. That batch clears it."""
        self._window = window
        self._past = np.zeros(_HISTOGRAMS + (2 * bins if loss == "bce" else 0))
        self._parts = deque([np.zeros_like(self._past)])
        self._guess: Float64Array | float = 0.0  # the tally of a guess that was far off
        self._origin: float | None = None  # values are summed from here, so that a large mean costs no precision

    def add(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: UInt64Array | None = None,
    ) -> None:
        """Add a batch, without the examples whose label is NaN. With "mse", `probabilities` are predicted values.

        A group is a run of examples with one value in `groups`, and must not span two batches.
        """
        predicted = np.array(probabilities, np.float64)
        labels = np.array(labels, np.float64)
        weights = np.ones(labels.shape) if weights is None else np.array(weights, np.float64)
        same_shape = labels.ndim == 1 and predicted.shape == labels.shape == weights.shape
        if not same_shape or not np.isfinite(predicted).all():
            raise InputError("Give one finite probability, one label and one weight for each row, in flat arrays.")
        if groups is not None and len(groups) != len(labels):
            raise InputError("Give one group for each row.")

        is_missing = np.isnan(labels)
        if is_missing.any():
            predicted = predicted[~is_missing]
            labels = labels[~is_missing]
            weights = weights[~is_missing]
            groups = None if groups is None else np.asarray(groups)[~is_missing]
        if len(labels):
            self._add_labelled(predicted, labels, weights, groups)

    def _add_labelled(
        self, predicted: Float64Array, labels: Float64Array, weights: Float64Array, groups: UInt64Array | None
    ) -> None:
        is_scored = not (self.expects_guess and self._is_far_off(predicted, labels, weights))
        self.expects_guess = False
        tally = self._current_tally()
        if self.loss == "mse":
            if self._origin is None:
                self._origin = float(np.median(labels))
            _add_values(tally, predicted - self._origin, labels - self._origin, weights, is_scored)
            return
        predicted = np.clip(predicted, 1e-15, 1 - 1e-15)
        _add_examples(tally, predicted, labels, weights, is_scored)
        if not is_scored:
            self._guess = np.zeros_like(tally)
            _add_examples(self._guess, predicted, labels, weights, is_scored)
        if groups is not None:
            _add_groups(tally, predicted, weights * labels, weights * (1 - labels), np.asarray(groups))

    def _is_far_off(self, predicted: Float64Array, labels: Float64Array, weights: Float64Array) -> bool:
        if not weights.any():
            return False
        guess = float(np.average(predicted, weights=weights))
        mean = float(np.average(labels, weights=weights))
        if self.loss == "mse":
            return (guess - mean) ** 2 > float(np.average((labels - mean) ** 2, weights=weights))
        one_more = 1 / len(labels)  # so that a handful of examples cannot refute the guess
        return guess > _FAR_OFF * (mean + one_more) or 1 - guess > _FAR_OFF * (1 - mean + one_more)

    def _current_tally(self) -> Float64Array:
        """Return the newest part. If that is full, begin another, and retire those that the window no longer needs."""
        if self._parts[-1][_ROWS] >= self._window / _WINDOW_PARTS:
            self._parts.append(np.zeros_like(self._past))
            while sum(part[_ROWS] for part in self._parts) - self._parts[0][_ROWS] >= self._window:
                self._past += self._parts.popleft()
        return self._parts[-1]

    def whole(self) -> Scores:
        return self._scores(sum(self._parts, self._past))

    def recent(self) -> Scores:
        return self._scores(np.sum(self._parts, axis=0))

    def _scores(self, tally: Float64Array) -> Scores:
        return _binary_scores(tally) if self.loss == "bce" else _value_scores(tally, self._origin or 0.0)

    def calibration_curve(self, parts: int = 10) -> list[list[float]]:
        """Sort the examples by prediction into equal parts, and return each one's mean prediction and click rate."""
        if self.loss != "bce":
            return []
        tally = np.maximum(sum(self._parts, self._past) - self._guess, 0)
        negatives, positives = tally[_HISTOGRAMS:].reshape(2, -1)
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


class TaskMetrics:
    """Owns one `Metrics` for each task. `losses` has each task's loss, in the order of the labels' columns."""

    def __init__(self, losses: Mapping[str, str], window: int = 20_000, bins: int = _BINS) -> None:
        self.by_task = {task: Metrics(window, bins, loss) for task, loss in losses.items()}
        self.examples = 0
        """How many were added, with a label or without."""

    @property
    def first(self) -> Metrics:
        return next(iter(self.by_task.values()))

    def add(
        self,
        predicted: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: UInt64Array | None = None,
    ) -> None:
        """Add a batch. `predicted` and `labels` are (examples, tasks), or (examples,) if there is one task."""
        shape = (len(labels), len(self.by_task))
        predicted = np.reshape(predicted, shape)
        labels = np.reshape(labels, shape)
        for column, metrics in enumerate(self.by_task.values()):
            metrics.add(predicted[:, column], labels[:, column], weights, groups)
        self.examples += len(labels)

    def whole(self) -> dict[str, Scores]:
        return {task: metrics.whole() for task, metrics in self.by_task.items()}

    def recent(self) -> dict[str, Scores]:
        return {task: metrics.recent() for task, metrics in self.by_task.items()}


def _binary_scores(tally: Float64Array) -> Scores:
    rows, guessed, all_weight, all_clicks, group_weight, group_auc, positive_rows = tally[:_WEIGHT].tolist()
    weight, clicks, _, predicted, loss = tally[_WEIGHT:_HISTOGRAMS].tolist()
    negatives, positives = tally[_HISTOGRAMS:].reshape(2, -1)
    auc = sorted_auc(np.arange(len(positives), dtype=np.float64), positives, negatives)
    rate = _ratio(clicks, weight)
    entropy = 0.0
    if rate is not None and 0 < rate < 1:
        entropy = -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))
    return Scores(
        rows=int(rows),
        positive_rate=_ratio(all_clicks, all_weight),
        auc=None if math.isnan(auc) else auc,
        group_auc=_ratio(group_auc, group_weight),
        log_loss=_ratio(loss, weight),
        normalised_entropy=_ratio(loss, weight * entropy),
        calibration=_ratio(predicted, clicks),
        base_log_loss=entropy if weight else None,
        mean_label=_ratio(all_clicks, all_weight),
        mean_prediction=_ratio(predicted, weight),
        positive_rows=round(positive_rows),
        guessed_rows=int(guessed),
    )


def _value_scores(tally: Float64Array, origin: float) -> Scores:
    rows, guessed, all_weight, all_labels = tally[:_GROUP_WEIGHT].tolist()
    weight, labels, squares, predicted, loss = tally[_WEIGHT:_HISTOGRAMS].tolist()
    mean_label = origin + all_labels / all_weight if all_weight else None
    if not weight:
        return Scores(rows=int(rows), mean_label=mean_label, guessed_rows=int(guessed))
    return Scores(
        rows=int(rows),
        rmse=math.sqrt(loss / weight),
        base_rmse=math.sqrt(max(squares / weight - (labels / weight) ** 2, 0.0)),
        mean_label=mean_label,
        mean_prediction=origin + predicted / weight,
        guessed_rows=int(guessed),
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
def _add_example(
    tally: Float64Array, predicted: float, label: float, weight: float, loss: float, is_scored: bool
) -> None:
    tally[_ROWS] += 1
    tally[_ALL_WEIGHT] += weight
    tally[_ALL_LABELS] += weight * label
    if not is_scored:
        tally[_GUESSED] += 1
        return
    tally[_WEIGHT] += weight
    tally[_LABELS] += weight * label
    tally[_SQUARES] += weight * label * label
    tally[_PREDICTED] += weight * predicted
    tally[_LOSS] += weight * loss


@kernel
def _add_values(
    tally: Float64Array, predicted: Float64Array, labels: Float64Array, weights: Float64Array, is_scored: bool
) -> None:
    for i in range(len(labels)):
        _add_example(tally, predicted[i], labels[i], weights[i], (predicted[i] - labels[i]) ** 2, is_scored)


@kernel
def _add_examples(
    tally: Float64Array, probabilities: Float64Array, labels: Float64Array, weights: Float64Array, is_scored: bool
) -> None:
    bins = (len(tally) - _HISTOGRAMS) // 2
    for i in range(len(labels)):
        label = labels[i]
        weight = weights[i]
        log_positive = np.log(probabilities[i])
        log_negative = np.log1p(-probabilities[i])
        loss = -(label * log_positive + (1 - label) * log_negative)
        _add_example(tally, probabilities[i], label, weight, loss, is_scored)
        tally[_POSITIVES] += label
        logit = log_positive - log_negative
        bin_index = min(max(int((logit + _MAX_LOGIT) / (2 * _MAX_LOGIT) * bins), 0), bins - 1)
        tally[_HISTOGRAMS + bin_index] += weight * (1 - label)
        tally[_HISTOGRAMS + bins + bin_index] += weight * label
