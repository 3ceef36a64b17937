"""The usual share of positive labels, which the label guard compares new labels with.

For a task with a squared loss, every label but 0 counts as positive.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from ...featurizer import Target

_SHORTEST_MEMORY = 20_000
_MEMORY_RARE_LABELS = 2_000  # the memory is long enough to hold this many of the rarer label


class LabelRate(NamedTuple):
    """Decayed counts of the examples learned, and of the positives among them. Sample weights play no part."""

    examples: float = 0.0
    positives: float = 0.0

    @property
    def rate(self) -> float:
        return self.positives / self.examples if self.examples else 0.0

    @property
    def rare_labels(self) -> float:
        """The count of the rarer label."""
        return min(self.positives, self.examples - self.positives)

    def with_labels(self, labels: np.ndarray, is_binary: bool = True) -> "LabelRate":
        grown = LabelRate(self.examples + len(labels), self.positives + float(labels.sum()))
        watched = grown.rare_labels if is_binary else grown.positives
        excess = min(grown.examples / _SHORTEST_MEMORY, watched / _MEMORY_RARE_LABELS)
        if excess <= 1:
            return grown
        return LabelRate(grown.examples / excess, grown.positives / excess)


def positives_of(labels: np.ndarray, target: Target) -> np.ndarray:
    """Return how positive each of a task's labels is, from 0 to 1. Missing labels are left out."""
    present = labels[~np.isnan(labels)]
    return present if target.loss == "bce" else (present != 0).astype(np.float32)


class LabelRates:
    """Owns each task's `LabelRate`, in `by_task`."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self.targets = targets or [Target("label", "label")]  # the spec names no label, and each batch brings its own
        self.by_task = {target.name: LabelRate() for target in self.targets}

    def add(self, task_labels: np.ndarray) -> None:
        for target, labels in zip(self.targets, task_labels.T, strict=True):
            rate = self.by_task[target.name]
            self.by_task[target.name] = rate.with_labels(positives_of(labels, target), target.loss == "bce")

    def to_json(self) -> dict[str, list[float]]:
        return {task: list(rate) for task, rate in self.by_task.items()}

    @classmethod
    def from_json(cls, targets: Sequence[Target], stored: Any) -> Self:
        """A task starts afresh if nothing usable was stored for it."""
        rates = cls(targets)
        for task in rates.by_task:
            with suppress(KeyError, TypeError, ValueError):
                rates.by_task[task] = LabelRate(*map(float, stored[task]))
        return rates
