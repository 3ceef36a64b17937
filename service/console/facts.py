"""Reads what the console shows from the store and the metrics."""

import math
import time
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from ...ctr.blobs import HISTORY_BLOB
from ...ctr.training.status import Status, read_status
from ...featurizer import Spec
from ...store import Stats, Store
from ..learning import Learning
from ..metrics import Meters
from .usage import Usage, read_usage

SCAN_LIMIT = 2_000_000  # records; a larger store is not scanned for its live rows
_ALWAYS_SCANNED = 20_000  # records
_SCAN_TIME_SHARE = 0.02
_MAX_HISTORY_BYTES = 5_000_000  # far more than a trainer writes; parsing and drawing hold the GIL


@dataclass(frozen=True)
class Size:
    """If `is_live`, the stats leave out every row that is past its ttl. They were counted `age_seconds` ago."""

    stats: Stats
    is_live: bool
    age_seconds: float


@dataclass(frozen=True)
class Facts:
    """`curve` is empty unless the store has a model now. `given_model` is the user's class that may be served."""

    spec: Spec
    size: Size
    usage: Usage
    learning: Learning
    status: Status
    curve: list[dict[str, Any]]
    history_version: int | None
    given_model: str | None


class _Point(BaseModel):
    rows: int
    auc: float | None = None
    log_loss: float | None = None
    tasks: dict[str, dict[str, float | None]] | None = None


class _History(BaseModel):
    curve: list[_Point]


class FactReader:
    """Owns the last count of live rows. One thread may use it at a time.

    Counting scans the store, so it is repeated only as often as takes a small share of the time.
    """

    def __init__(self, store: Store, meters: Meters, given_model: str | None = None) -> None:
        self._store = store
        self._meters = meters
        self._given_model = given_model
        self._counted: Stats | None = None
        self._counted_spec: Spec | None = None
        self._counted_at = 0.0
        self._count_again_at = 0.0

    def read(self) -> Facts:
        spec = self._store.refresh_spec()
        size = self._size(spec)
        learning = self._meters.health.read()
        history = self._store.get_blob(HISTORY_BLOB)
        return Facts(
            spec=self._store.spec,  # it is no older than the stats, so it has each of their slots
            size=size,
            usage=read_usage(self._meters),
            learning=learning,
            status=read_status(self._store),
            curve=_curve(history.data) if history and learning.model.version else [],
            history_version=history.version if history else None,
            given_model=self._given_model,
        )

    def _size(self, spec: Spec) -> Size:
        stored = self._store.stats()
        records = stored.rows + stored.waiting
        if records > SCAN_LIMIT:
            never_expires = all(spec.setting(slot, "ttl") == math.inf for slot in spec.slots)
            return Size(stored, is_live=never_expires, age_seconds=0.0)

        started = time.monotonic()
        counted = self._counted
        is_due = records <= _ALWAYS_SCANNED or started >= self._count_again_at or spec != self._counted_spec
        # More live rows than stored ones means that the count is from before a sweep, an erasure or a loss.
        if counted is None or is_due or counted.rows > stored.rows:
            counted = self._store.live_stats(SCAN_LIMIT)
            self._counted = counted
            self._counted_spec = spec
            self._counted_at = started
            self._count_again_at = started + (time.monotonic() - started) / _SCAN_TIME_SHARE
        return Size(counted, is_live=True, age_seconds=started - self._counted_at)


def _curve(history: bytes) -> list[dict[str, Any]]:
    """Return the points, or none if the blob is a caller's own of that name."""
    if len(history) > _MAX_HISTORY_BYTES:
        return []
    try:
        return [point.model_dump(exclude_none=True) for point in _History.model_validate_json(history).curve]
    except ValidationError:
        return []
