"""The scores of the predictions that were served, for each task."""

from collections.abc import Sequence

import numpy as np

from ....featurizer import Target
from ....store.impressions import TaskScores
from ....store.impressions.encoding import Joined
from ...metrics import TaskMetrics


class ServedScores:
    """Owns the metrics of the examples that had a prediction, and the mean labels of all, with a prediction or not."""

    def __init__(self, targets: Sequence[Target]) -> None:
        losses = {target.name: target.loss for target in targets}
        self.metrics = TaskMetrics(losses)
        self._labels = TaskMetrics(losses, bins=1)

    def add(self, joined: Joined) -> None:
        batch, served = joined
        assert batch.labels is not None
        was_predicted = np.isfinite(served)
        labels_if_predicted = np.where(was_predicted, batch.labels, np.nan)  # metrics leave out a label that is NaN
        self.metrics.add(np.where(was_predicted, served, 0), labels_if_predicted, batch.weights, batch.groups)
        self._labels.add(np.full(served.shape, 0.5), batch.labels, batch.weights)

    def recent(self) -> list[TaskScores]:
        return [
            TaskScores(
                auc=served.auc,
                log_loss=served.log_loss,
                base_log_loss=served.base_log_loss,
                calibration=served.calibration,
                rmse=served.rmse,
                base_rmse=served.base_rmse,
                mean_prediction=served.mean_prediction,
                label_rate=labels.mean_label,
            )
            for served, labels in zip(self.metrics.recent().values(), self._labels.recent().values(), strict=True)
        ]
