"""The label guard: it tells labels that a broken pipeline makes from those of a stream that drifts.

It has two tests. Each gives an alarm level, which is near 0 for usual labels and reaches 1 for implausible ones.

A label has nearly vanished. For each of the two labels, the window is the last 512 examples, or as many as usually
hold 60 of that label. The level reaches 1 when the label's odds in the window are a tenth of the usual, and a third of
its usual count is missing. The second condition keeps a small burst of a rare label from counting.

The labels are flipped. The model's predictions correlate with the labels of the last 512 examples, and the level
reaches 1 when that correlation is eight standard errors below zero. This finds a flip that leaves the rate as it was.

The same tests on windows a third as long react sooner, and are too noisy to stop a learner. They say when the labels
look doubtful, and when they are plausible again.

Each task has a guard of its own, which sees the examples that have a label for it. A task with a squared loss may well
have no zeros, so there only the labels other than 0 can vanish.
"""

import math
from typing import NamedTuple

import numpy as np

from ...common.errors import quote
from .label_rate import LabelRate, LabelRates, positives_of

_SHORTEST_WINDOW = 512
_LONGEST_WINDOW = 1_000_000
_WINDOW_LABELS = 60
_ODDS_RATIO = 10
_MISSING_SHARE = 1 / 3
_STANDARD_ERRORS = 8
_SHORT_WINDOWS = 3  # so many make a window
_DOUBTFUL_LEVEL = 0.6
_PLAUSIBLE_LEVEL = 0.3

# The usual rate is known once it rests on this many examples, and this many of each label.
KNOWN_EXAMPLES = 2_000
_KNOWN_LABELS = 120


class Alarm(NamedTuple):
    level: float = 0.0
    reason: str = ""


def is_known(usual: LabelRate, is_binary: bool = True) -> bool:
    return usual.examples >= KNOWN_EXAMPLES and (usual.rare_labels if is_binary else usual.positives) >= _KNOWN_LABELS


class LabelGuard:
    """Owns the recent labels, and the recent pairs of prediction and label. It judges the newest of them."""

    def __init__(self, is_binary: bool = True) -> None:
        self.is_binary = is_binary
        self.alarm = Alarm()
        """The highest alarm since the last call of `add_labels` began."""
        self.is_doubtful = False
        self.is_plausible = True
        self._labels = np.zeros(0, np.float32)
        self._pairs = np.zeros((2, 0))

    def add_labels(self, labels: np.ndarray, usual: LabelRate) -> None:
        """Judge a batch's labels. A large batch is judged in steps, so its size does not hide a bad stretch."""
        self.alarm = Alarm()
        self.is_doubtful = False
        self.is_plausible = True
        shares = {1: usual.rate, 0: 1 - usual.rate} if self.is_binary else {1: usual.rate}
        windows = {label: _window(share) for label, share in shares.items()}
        kept = min(max(windows.values()), _LONGEST_WINDOW)
        step = max(kept // 8, _SHORTEST_WINDOW // 2)
        for start in range(0, len(labels), step):
            self._labels = np.concatenate([self._labels, labels[start : start + step]])[-kept:]
            for label, window in windows.items():
                if window <= _LONGEST_WINDOW:
                    whole = self._vanishing(label, shares[label], window)
                    self._note(whole, self._vanishing(label, shares[label], window // _SHORT_WINDOWS))

    def add_predictions(self, predictions: np.ndarray, labels: np.ndarray) -> None:
        """Judge the same batch by the predictions that were made for it before it was learned."""
        pairs = np.stack([predictions, labels])
        for start in range(0, len(labels), _SHORTEST_WINDOW // 2):
            new = pairs[:, start : start + _SHORTEST_WINDOW // 2]
            self._pairs = np.hstack([self._pairs, new])[:, -_SHORTEST_WINDOW:]
            short = self._flipping(_SHORTEST_WINDOW // _SHORT_WINDOWS)
            self._note(self._flipping(_SHORTEST_WINDOW), short)

    def _note(self, whole: Alarm | None, short: Alarm | None) -> None:
        """A window that is not yet full has no alarm."""
        self.alarm = max(self.alarm, whole or Alarm())
        self.is_doubtful |= self.alarm.level >= _DOUBTFUL_LEVEL or (short or Alarm()).level >= _DOUBTFUL_LEVEL
        self.is_plausible &= short is not None and short.level < _PLAUSIBLE_LEVEL

    def _vanishing(self, label: int, usual_share: float, window: int) -> Alarm | None:
        if len(self._labels) < window:
            return None
        positives = float(self._labels[-window:].sum())
        count = positives if label else window - positives
        expected = usual_share * window
        odds_fall = _log_odds(expected, window) - _log_odds(count, window)
        level = min(odds_fall / math.log(_ODDS_RATIO), (1 - count / expected) / _MISSING_SHARE)
        usual_positives = expected if label else window - expected
        kind = "positive" if self.is_binary else "other than 0"
        return Alarm(
            level,
            f"{positives:,.0f} of {window:,} labels in a row are {kind}, where {usual_positives:,.0f} are usual.",
        )

    def _flipping(self, window: int) -> Alarm | None:
        if self._pairs.shape[1] < window:
            return None
        pairs = self._pairs[:, -window:]
        predictions, labels = pairs - pairs.mean(axis=1, keepdims=True)
        spread = math.sqrt((predictions @ predictions) * (labels @ labels))
        correlation = float(predictions @ labels) / spread if spread > 1e-12 else 0.0
        return Alarm(
            -correlation * math.sqrt(window) / _STANDARD_ERRORS,
            f"{window:,} labels in a row run against the model's predictions, with a correlation of "
            f"{correlation:.2f}, as flipped labels do.",
        )


class TaskGuards:
    """Owns a `LabelGuard` for each task. It speaks only for those whose usual rate is known from `rates`."""

    def __init__(self, rates: LabelRates) -> None:
        self._rates = rates
        self._guards = {target.name: LabelGuard(target.loss == "bce") for target in rates.targets}

    def add_labels(self, task_labels: np.ndarray) -> None:
        for target, labels in zip(self._rates.targets, task_labels.T, strict=True):
            positives = positives_of(labels, target)
            if len(positives):
                self._guards[target.name].add_labels(positives, self._rates.by_task[target.name])

    def add_predictions(self, predictions: np.ndarray, task_labels: np.ndarray) -> None:
        by_task = predictions.reshape(task_labels.shape).T
        for guard, predicted, labels in zip(self._guards.values(), by_task, task_labels.T, strict=True):
            has_label = ~np.isnan(labels)
            guard.add_predictions(predicted[has_label], labels[has_label])

    def forget_odd_starts(self) -> None:
        """A doubt that comes before the usual rate is known means that the first labels were not typical."""
        known = self._known()
        for task, guard in self._guards.items():
            if task not in known and guard.is_doubtful:
                self._rates.by_task[task] = LabelRate()

    def _known(self) -> dict[str, LabelGuard]:
        rates = self._rates.by_task
        return {task: guard for task, guard in self._guards.items() if is_known(rates[task], guard.is_binary)}

    @property
    def alarm(self) -> Alarm:
        """The highest alarm. Of several tasks, its reason names the one."""
        alarms = ((guard.alarm, task) for task, guard in self._known().items())
        alarm, task = max(alarms, default=(Alarm(), ""))
        return alarm if len(self._guards) == 1 else Alarm(alarm.level, f"In the task {quote(task)}, {alarm.reason}")

    @property
    def is_doubtful(self) -> bool:
        return any(guard.is_doubtful for guard in self._known().values())

    @property
    def is_plausible(self) -> bool:
        return all(guard.is_plausible for guard in self._known().values())


def _window(share: float) -> int:
    return max(math.ceil(_WINDOW_LABELS / max(share, 1e-12)), _SHORTEST_WINDOW)


def _log_odds(count: float, window: int) -> float:
    """Half an example is added to each side, so that the odds are finite."""
    return math.log((count + 0.5) / (window - count + 0.5))
