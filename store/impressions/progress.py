"""How far the learner is, and the counts that follow from that and from the log's state."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import orjson

from ..backends.impressions import LogState


@dataclass(frozen=True)
class TaskScores:
    """The scores of the predictions that were served for one task, and its mean label (`label_rate`).

    They cover about the last 20,000 examples learned, and are None where that leaves them undefined.
    """

    auc: float | None = None
    log_loss: float | None = None
    base_log_loss: float | None = None
    calibration: float | None = None
    rmse: float | None = None
    base_rmse: float | None = None
    mean_prediction: float | None = None
    label_rate: float | None = None


@dataclass(frozen=True)
class TaskCounts(TaskScores):
    """`positives` counts all the learned examples whose label for the task was above 0."""

    positives: int = 0


@dataclass(frozen=True)
class Progress:
    """How far the learner is. It has passed the impressions up to number `through`, which have `rows` examples.

    Of those it has `learned` some and skipped the rest. `positives` and `scores` have an entry for each task, in order,
    or none before the first batch.
    """

    through: int = 0
    rows: int = 0
    learned: int = 0
    positives: Sequence[int] = ()
    scores: Sequence[TaskScores] = ()

    @classmethod
    def of(cls, state: LogState) -> "Progress":
        fields = orjson.loads(state.progress or "{}")
        return cls(**fields | {"scores": [TaskScores(**each) for each in fields.get("scores", ())]})


@dataclass(frozen=True, kw_only=True)
class LearningCounts(TaskCounts):
    """Counts of examples, kept across restarts. Each recorded example is in exactly one of the first four.

    waiting    its window is open
    backlog    its window has closed, and the learner has not come to it
    learned    a rollback takes this back, and `positives` too
    skipped    passed over by an operator, or no longer in the log when a rollback went back to it
    lost       never recorded, because the log was full

    `late` counts rows whose feedback came after their window, and `unmatched` those whose impression never came or had
    been forgotten. `lag_seconds` is how long ago the oldest window of the backlog closed, on the log's clock, or 0.
    `bytes` is how much of its budget the log has spent. The fields of `TaskCounts` are those of the first of `tasks`.
    """

    waiting: int
    backlog: int
    learned: int
    skipped: int
    lost: int
    late: int
    unmatched: int
    lag_seconds: float
    bytes: int
    tasks: dict[str, TaskCounts]

    @classmethod
    def of(cls, state: LogState, lag_milliseconds: int, tasks: Sequence[str]) -> "LearningCounts":
        progress = Progress.of(state)
        positives = progress.positives or [0] * len(tasks)
        scores = progress.scores or [TaskScores()] * len(tasks)
        by_task = [TaskCounts(positives=count, **asdict(own)) for count, own in zip(positives, scores, strict=True)]
        return cls(
            waiting=state.recorded_rows - state.closed_rows,
            backlog=max(state.closed_rows - progress.rows, 0),
            learned=progress.learned,
            skipped=progress.rows - progress.learned,
            lost=state.lost,
            late=state.late,
            unmatched=state.unmatched,
            lag_seconds=lag_milliseconds / 1000,
            bytes=state.bytes,
            tasks=dict(zip(tasks, by_task, strict=True)),
            **asdict(by_task[0]),
        )
