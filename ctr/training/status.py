"""The trainer's health, as any process that has the store can read it.

A trainer rewrites the blob "trainer-status" every second, also while it is idle or paused, and once more when it ends.
Exports leave that blob out. The time of the model's publication is in the blob "history", which is written and exported
with the model, so it stays right with no trainer running and after an import.

Times are Unix seconds by the trainer's clock, so ages are only as exact as the machines' clocks agree.
"""

import time
from contextlib import suppress
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from ...store import Mark, Store
from ..blobs import HISTORY_BLOB, PAUSE_BLOB, STATUS_BLOB
from .verdict import Verdict

DEAD_AFTER_SECONDS = 15.0  # a trainer that has not written its status for this long is taken for dead


class SlotShares(BaseModel):
    """Of a slot's recent values: the share that is missing, and the share whose vector has learned nothing yet."""

    missing: float
    unknown: float


class TaskHealth(BaseModel):
    """One task's progressive scores over its last `rows` labelled examples. `label_rate` is their mean label."""

    loss: str
    rows: int
    auc: float | None = None
    log_loss: float | None = None
    base_log_loss: float | None = None
    calibration: float | None = None
    rmse: float | None = None
    base_rmse: float | None = None
    label_rate: float | None = None
    mean_prediction: float | None = None
    verdict: Verdict


class Publication(BaseModel):
    """What the blob "history" says of the model, beside its curve. Fidstore 0.1.0 wrote none of this."""

    model: str | None = None
    model_version: int | None = None
    model_bytes: int | None = None
    published_at: float | None = None
    tasks: dict[str, TaskHealth] = {}

    @classmethod
    def of(cls, history: dict[str, Any]) -> "Publication":
        with suppress(ValidationError):  # it is a caller's own blob of that name
            return cls.model_validate(history)
        return cls()


class Heartbeat(BaseModel):
    """What a trainer writes. The counts are of its own run, and the scores are progressive, over its recent examples.

    `lag_examples` have arrived and are not yet learned. `lag_seconds` is how long the oldest of them has waited.
    Either is None if the input cannot tell. The scores outside `tasks` are the first task's.
    """

    updated_at: float | None = None
    running: bool = False
    lag_examples: int | None = None
    lag_seconds: float | None = None
    learned: int = 0
    skipped: int = 0
    passed_over: int = 0
    trimmed: int = 0
    bounded_weights: int = 0
    auc: float | None = None
    log_loss: float | None = None
    calibration: float | None = None
    label_rate: float | None = None
    mean_prediction: float | None = None
    tasks: dict[str, TaskHealth] = {}
    slots: dict[str, SlotShares] = {}


class Position(BaseModel):
    """The rest of the blob: the trainer's fence and its last mark. After a rollback they tell how far it had read."""

    fence: int | None = None
    mark: Mark | None = None


class Status(Heartbeat):
    """The last heartbeat, and what follows from it and from the trainer's other blobs.

    `model`, `model_version` and `published_at` are None if there is no model, or if fidstore 0.1.0 published it.
    While no trainer is alive, `tasks` are those of the published model. A pause outlasts its learner.
    """

    alive: bool = False
    paused: bool = False
    pause_reason: str | None = None
    model: str | None = None
    model_version: int | None = None
    published_at: float | None = None
    model_age_seconds: float | None = None


def read_status(store: Store) -> Status:
    """Return the status, from three small blobs. A namespace that was never trained has the defaults."""
    now = time.time()
    status = Status(**read_json(store, STATUS_BLOB))
    status.alive = status.running and now - (status.updated_at or 0.0) < DEAD_AFTER_SECONDS
    status.pause_reason = read_json(store, PAUSE_BLOB).get("reason")
    status.paused = status.pause_reason is not None
    publication = Publication.of(read_json(store, HISTORY_BLOB))
    status.model = publication.model
    status.model_version = publication.model_version
    status.published_at = publication.published_at
    if not (status.alive and status.tasks):
        status.tasks = publication.tasks
    if status.published_at is not None:
        status.model_age_seconds = max(now - status.published_at, 0.0)
    return status


def read_json(store: Store, name: str) -> dict[str, Any]:
    """Return a blob's JSON object. It is empty if the blob is absent or empty, or is a caller's own of that name."""
    blob = store.get_blob(name)
    try:
        fields = orjson.loads(blob.data) if blob else {}
    except orjson.JSONDecodeError:
        return {}
    return fields if isinstance(fields, dict) else {}
