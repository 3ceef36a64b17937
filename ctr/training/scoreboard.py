"""A trainer's progressive scores: those of each prediction, made before its example was learned."""

from collections.abc import Callable, Mapping
from operator import call
from typing import Any

import numpy as np

from ...common.arrays import Float32Array
from ...featurizer import Batch
from ...store import Store
from ..metrics import TaskMetrics
from .history import History
from .status import TaskHealth
from .verdict import RELEARNED, judge


class Scoreboard:
    """Owns each task's `metrics` over this run, and the model's `history`. `losses` has each task's loss, in order."""

    def __init__(
        self,
        store: Store,
        losses: Mapping[str, str],
        negative_rate: float = 1.0,
        call_store: Callable[[Callable[[], Any]], Any] = call,
    ) -> None:
        losses = losses or {"label": "bce"}  # the spec names no label, and each batch brings its own
        self.metrics = TaskMetrics(losses)
        self.history = History(store, call_store=call_store, losses=losses)
        self._negative_rate = negative_rate
        self._expect_guess(True)

    def expect_trained_model(self) -> None:
        """Note that the model has been restored, so its next predictions are no blind guess."""
        self._expect_guess(False)

    def _expect_guess(self, expects: bool) -> None:
        for metrics in (*self.metrics.by_task.values(), *self.history.interval.by_task.values()):
            metrics.expects_guess = expects

    def add(self, batch: Batch, predicted: np.ndarray) -> None:
        assert batch.labels is not None
        weights = scoring_weights(batch.labels, batch.weights, self._negative_rate)
        self.metrics.add(predicted, batch.labels, weights, batch.groups)
        self.history.add(predicted, batch.labels, weights)

    def health(self) -> dict[str, TaskHealth]:
        """Return each task's recent scores, with their verdict; or the whole run's, if those cannot tell."""
        health = {}
        for task, metrics in self.metrics.by_task.items():
            scores = metrics.recent()
            if judge(scores).level == "unknown":  # as with a label so rare that the recent examples have few
                scores = metrics.whole()
            verdict = RELEARNED if self.history.relearns else judge(scores)
            health[task] = TaskHealth(**vars(scores), loss=metrics.loss, label_rate=scores.mean_label, verdict=verdict)
        return health

    def describe(self) -> dict[str, Any]:
        """Return the data of a report's charts."""
        tasks = {
            task: {"loss": metrics.loss, "calibration": metrics.calibration_curve()}
            for task, metrics in self.metrics.by_task.items()
        }
        first = next(iter(tasks.values()))
        return {"curve": self.history.curve(), "calibration": first["calibration"], "tasks": tasks}


def scoring_weights(labels: Float32Array, weights: Float32Array | None, negative_rate: float) -> np.ndarray | None:
    """Return the weights under which down-sampled examples score as the whole stream would.

    Each negative of the first task stands for those that were dropped too, and does so in every task.
    """
    if negative_rate == 1:
        return weights
    first_labels = labels if labels.ndim == 1 else labels[:, 0]
    corrections = np.where(first_labels == 0, 1 / negative_rate, 1)
    return corrections if weights is None else corrections * weights
