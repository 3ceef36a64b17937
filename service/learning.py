"""The health of the loop, for /v1/learning and for /metrics.

It comes from three places: the impression log, the status that a trainer writes, and this worker's own traffic.
"""

from operator import attrgetter

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field, ValidationError

from ..common.errors import FidstoreError
from ..ctr.blobs import MODEL_BLOB
from ..ctr.training.status import SlotShares, TaskHealth, read_status
from ..ctr.training.verdict import Verdict
from ..store import Store
from ..store.sharded import ShardedStore
from .traffic import Traffic


class ModelHealth(BaseModel):
    version: int = Field(description="0 before the first model.")
    age_seconds: float | None


class LearnerHealth(BaseModel):
    alive: bool
    paused: bool
    pause_reason: str | None
    lag_rows: int | None = Field(description="Rows that could be learned, and have not been yet.")
    lag_seconds: float | None = Field(description="How long the oldest of them has waited.")


class RecentScores(BaseModel):
    auc: float | None = None
    log_loss: float | None = None
    calibration: float | None = None
    mean_prediction: float | None = None


class TaskScores(RecentScores):
    base_log_loss: float | None = Field(default=None, description="That of always predicting the label rate.")
    rmse: float | None = None
    base_rmse: float | None = Field(default=None, description="That of always predicting the mean label.")


class TaskLearning(BaseModel):
    """The counts and the recent scores of one task. A score that its loss does not have is null."""

    loss: str
    positives: int | None = Field(default=None, description="Learned with a label above 0.")
    label_rate: float | None = Field(default=None, description="The mean label.")
    served: TaskScores = TaskScores()
    training: TaskScores = TaskScores()
    verdict: Verdict | None = Field(default=None, description="How the training scores compare with a constant.")


class SlotHealth(BaseModel):
    training: SlotShares | None
    serving: SlotShares | None


class Learning(BaseModel):
    """Counts of rows, and health. What only the impression log knows is null if the spec has no join_window.

    Outside `tasks`, the positives, the label rate and the scores are those of the first task.
    """

    waiting: int | None = Field(default=None, description="Recorded, and their window is open.")
    backlog: int | None = Field(default=None, description="Their window has closed, and they are not learned yet.")
    learned: int
    positives: int | None = Field(default=None, description="Learned with a label above 0.")
    skipped: int = Field(description="Unreadable, passed over by an operator, or gone before they were learned.")
    lost: int | None = Field(default=None, description="Not recorded, because the log was full.")
    late: int | None = Field(default=None, description="Feedback that came after its window.")
    unmatched: int | None = Field(default=None, description="Feedback whose impression never came, or was forgotten.")
    log_bytes: int | None = None
    label_rate: float | None
    model: ModelHealth
    learner: LearnerHealth
    served: RecentScores = Field(description="Of the predictions that the service gave.")
    training: RecentScores = Field(description="Of those that the trainer made just before it learned each batch.")
    tasks: dict[str, TaskLearning]
    slots: dict[str, SlotHealth]


# For each metric: its path in `Learning`, and its help. A name that ends in _total is a counter.
_METRICS = {
    "fidstore_waiting_rows": ("waiting", "Recorded rows whose window is open."),
    "fidstore_backlog_rows": ("backlog", "Rows whose window has closed, and that are not learned yet."),
    "fidstore_learned_rows_total": ("learned", "Rows learned."),
    "fidstore_positive_rows_total": ("positives", "Of those, the rows with a label above 0."),
    "fidstore_skipped_rows_total": ("skipped", "Rows that the learner passed over."),
    "fidstore_lost_rows_total": ("lost", "Rows that a full impression log did not take."),
    "fidstore_late_feedback_total": ("late", "Feedback that came after its window."),
    "fidstore_unmatched_feedback_total": ("unmatched", "Feedback whose impression is not known."),
    "fidstore_impression_log_bytes": ("log_bytes", "What the impression log has spent of join_budget."),
    "fidstore_label_rate": ("label_rate", "The mean label of the rows learned lately."),
    "fidstore_model_version": ("model.version", "The published model's version, or 0."),
    "fidstore_model_age_seconds": ("model.age_seconds", "Time since the model was published."),
    "fidstore_learner_alive": ("learner.alive", "1 if a trainer is running."),
    "fidstore_learner_paused": ("learner.paused", "1 if learning is paused. /v1/learning says why."),
    "fidstore_learner_lag_rows": ("learner.lag_rows", "Rows that could be learned, and have not been yet."),
    "fidstore_learner_lag_seconds": ("learner.lag_seconds", "How long the oldest of them has waited."),
    "fidstore_served_auc": ("served.auc", "AUC of recent served predictions."),
    "fidstore_served_log_loss": ("served.log_loss", "Log-loss of recent served predictions."),
    "fidstore_served_calibration": ("served.calibration", "Their sum over that of their labels."),
    "fidstore_training_auc": ("training.auc", "The trainer's recent progressive AUC."),
    "fidstore_training_log_loss": ("training.log_loss", "The trainer's recent progressive log-loss."),
    "fidstore_training_calibration": ("training.calibration", "The trainer's recent progressive calibration."),
}
# The same for `TaskLearning`. These have the label "task".
_TASK_METRICS = {
    "fidstore_task_positive_rows_total": ("positives", "Rows learned with a label above 0."),
    "fidstore_task_label_rate": ("label_rate", "The mean label of the rows learned lately."),
    "fidstore_task_served_auc": ("served.auc", "AUC of recent served predictions."),
    "fidstore_task_served_log_loss": ("served.log_loss", "Log-loss of recent served predictions."),
    "fidstore_task_served_calibration": ("served.calibration", "Their sum over that of their labels."),
    "fidstore_task_served_rmse": ("served.rmse", "RMSE of recent served predictions."),
    "fidstore_task_training_auc": ("training.auc", "The trainer's recent progressive AUC."),
    "fidstore_task_training_log_loss": ("training.log_loss", "The trainer's recent progressive log-loss."),
    "fidstore_task_training_calibration": ("training.calibration", "The trainer's recent progressive calibration."),
    "fidstore_task_training_rmse": ("training.rmse", "The trainer's recent progressive RMSE."),
}


class Health(Collector):
    """Reads the store at each call. It keeps only the model's tag, so as not to fetch a model that it has seen."""

    def __init__(self, store: Store, traffic: Traffic) -> None:
        self._store = store
        self._traffic = traffic
        self._model_tag = ""

    def read(self) -> Learning:
        spec = self._store.refresh_spec()
        status = read_status(self._store)
        serving = self._traffic.shares
        learning = Learning(
            learned=status.learned,
            skipped=status.skipped + status.passed_over + status.trimmed,
            label_rate=status.label_rate,
            model=ModelHealth(version=self._model_version(), age_seconds=status.model_age_seconds),
            learner=LearnerHealth(
                alive=status.alive,
                paused=status.paused,
                pause_reason=status.pause_reason,
                lag_rows=status.lag_examples if status.alive else None,
                lag_seconds=status.lag_seconds if status.alive else None,
            ),
            served=RecentScores(mean_prediction=self._traffic.mean_prediction),
            training=RecentScores.model_validate(status, from_attributes=True),
            tasks={target.name: _task(target.loss, status.tasks.get(target.name)) for target in spec.targets},
            slots={
                name: SlotHealth(training=status.slots.get(name), serving=serving.get(name))
                for name in spec.features.names
            },
        )
        if spec.join_window is not None and isinstance(self._store, ShardedStore):
            _add_log_counts(learning, self._store)
        return learning

    def _model_version(self) -> int:
        blob = self._store.get_blob(MODEL_BLOB, unless_tag=self._model_tag)
        self._model_tag = blob.tag if blob else ""
        return blob.version if blob else 0

    def collect(self) -> list[Metric]:
        try:
            learning = self.read()
        except (FidstoreError, ValidationError):  # the store is away, or a caller has its own blob "status"
            return []
        metrics: list[Metric] = []
        for name, (path, text) in _METRICS.items():
            value = attrgetter(path)(learning)
            if value is not None:
                metrics.append(_family_of(name)(name, text, value=value))
        for name, (path, text) in _TASK_METRICS.items():
            by_task = _family_of(name)(name, text, labels=["task"])
            for task, found in learning.tasks.items():
                value = attrgetter(path)(found)
                if value is not None:
                    by_task.add_metric([task], value)
            metrics.append(by_task)
        for kind in ("missing", "unknown"):
            shares = GaugeMetricFamily(
                f"fidstore_{kind}_share", f"Of recent values, the {kind}.", labels=["slot", "side"]
            )
            for slot, sides in learning.slots.items():
                for side, found in sides:
                    if found is not None:
                        shares.add_metric([slot, side], getattr(found, kind))
            metrics.append(shares)
        return metrics


def _family_of(name: str) -> type[CounterMetricFamily | GaugeMetricFamily]:
    return CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily


def _task(loss: str, health: TaskHealth | None) -> TaskLearning:
    if health is None:
        return TaskLearning(loss=loss)
    training = TaskScores.model_validate(health, from_attributes=True)
    return TaskLearning(loss=loss, label_rate=health.label_rate, training=training, verdict=health.verdict)


def _add_log_counts(learning: Learning, store: ShardedStore) -> None:
    """The log's counts outlast a learner, and are right while none runs, so they replace the trainer's."""
    counts = store.impression_log.counts()
    for name in ("waiting", "backlog", "learned", "positives", "skipped", "lost", "late", "unmatched"):
        setattr(learning, name, getattr(counts, name))
    for name in ("auc", "log_loss", "calibration"):
        setattr(learning.served, name, getattr(counts, name))
    if counts.label_rate is not None:
        learning.label_rate = counts.label_rate
    # By position, since an only task may have been renamed between the two reads of the spec.
    for task, own in zip(learning.tasks.values(), counts.tasks.values(), strict=True):
        task.positives = own.positives
        task.served = TaskScores.model_validate(own, from_attributes=True)
        if own.label_rate is not None:
            task.label_rate = own.label_rate
    learning.log_bytes = counts.bytes
    learning.learner.lag_rows = counts.backlog
    learning.learner.lag_seconds = counts.lag_seconds
