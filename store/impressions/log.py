"""The calls on a namespace's impression log."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from ...common.arrays import Int64Array
from ...common.errors import InputError, LimitError, quote
from ...featurizer import Batch, Spec
from ...featurizer.batch import MAX_GROUP_ROWS
from ..backends.impressions import (
    Erasure,
    Feedback,
    Impression,
    ImpressionBackend,
    LogState,
    Outcome,
    Settings,
    StoredImpression,
)
from ..validation import check_name, refuse_future
from .encoding import encode

DEFAULT_BUDGET = 1_000_000_000
MAX_PLACE = 1_000_000


@dataclass(frozen=True)
class Progress:
    """How far the learner is. It has passed the impressions up to number `through`, which have `rows` examples.

    Of those it has `learned` some and skipped the rest. The scores are those of `LearningCounts`.
    """

    through: int = 0
    rows: int = 0
    learned: int = 0
    positives: int = 0
    auc: float | None = None
    log_loss: float | None = None
    calibration: float | None = None
    label_rate: float | None = None

    @classmethod
    def of(cls, state: LogState) -> "Progress":
        return cls(**orjson.loads(state.progress or "{}"))


@dataclass(frozen=True)
class LearningCounts:
    """Counts of examples, kept across restarts. Each recorded example is in exactly one of the first four.

    waiting    its window is open
    backlog    its window has closed, and the learner has not come to it
    learned    of which `positives` had a label above 0. A rollback takes both back.
    skipped    passed over by an operator, or no longer in the log when a rollback went back to it
    lost       never recorded, because the log was full

    `late` counts feedback that came after its window, and `unmatched` feedback whose impression never came or had been
    forgotten. `lag_seconds` is how long ago the oldest window of the backlog closed, on the log's clock, or 0. `bytes`
    is how much of its budget the log has spent.

    `auc`, `log_loss` and `calibration` score the probabilities that were served, and `label_rate` is the mean label.
    They cover about the last 20,000 examples learned, and are None where that leaves them undefined.
    """

    waiting: int
    backlog: int
    learned: int
    positives: int
    skipped: int
    lost: int
    late: int
    unmatched: int
    lag_seconds: float
    bytes: int
    auc: float | None
    log_loss: float | None
    calibration: float | None
    label_rate: float | None


class ImpressionLog:
    """`store.impression_log`. It keeps nothing between calls, so threads may share it. Every call is safe to repeat.

    `spec` gives the store's spec as last seen, and `refresh_spec` as it is stored now.

    >>> from fidstore.featurizer import Featurizer, Spec
    >>> from fidstore.store import open_store
    >>> with open_store("memory://", Spec.for_columns(["item"], label="click", join_window="10m")) as store:
    ...     shown = Featurizer(store.spec)([{"item": "a"}, {"item": "b"}])
    ...     store.impression_log.record("page-1", shown), store.impression_log.feedback("page-1", 1)
    ...     store.impression_log.counts().waiting
    ('recorded', 'accepted')
    2
    """

    def __init__(self, backend: ImpressionBackend, spec: Callable[[], Spec], refresh_spec: Callable[[], Spec]) -> None:
        self._backend = backend
        self._spec = spec
        self._refresh_spec = refresh_spec

    def record(
        self, id: str, batch: Batch, places: Sequence[int] | np.ndarray | None = None, probabilities: Any = None
    ) -> Outcome:
        """Record that rows of a request were shown, in one round trip. Return "recorded", "repeated" or "lost".

        `batch` is the whole request, and `probabilities`, if any, has one for each of its rows. `places` are the rows
        that were shown, in order; by default all. Under event time the batch must have its `times`. Its labels and
        groups are ignored. An impression is "lost", and counted, if the log is full.
        """
        return self.write_all([self.check_impression(id, batch, places, probabilities)])[0]

    def check_impression(
        self, id: str, batch: Batch, places: Sequence[int] | np.ndarray | None = None, probabilities: Any = None
    ) -> Impression:
        """Check the arguments of `record`, and return them as `write_all` takes them. It does no I/O."""
        digest = _digest(id)
        checked = None if places is None else _check_places(places, len(batch))
        shown = range(len(batch)) if checked is None else checked.tolist()
        if not shown:
            raise InputError("An impression needs at least one row.")
        if len(shown) > MAX_GROUP_ROWS or len(batch) > MAX_PLACE:
            raise LimitError(f"An impression shows at most {MAX_GROUP_ROWS:,} rows, out of {MAX_PLACE:,}.")
        if probabilities is not None:
            probabilities = np.asarray(probabilities, np.float32)
            if probabilities.shape != (len(batch),):
                raise InputError("Give one probability for each row of the request.")
        event_time = self._event_time(batch) if self._spec().time else 0
        place_text = f";{';'.join(map(str, shown))};".encode()
        return Impression(digest, place_text, len(shown), event_time, encode(batch, checked, probabilities))

    def _event_time(self, batch: Batch) -> int:
        """Return the lower median of the rows' times, in milliseconds."""
        if batch.times is None:
            column = quote(self._spec().time)
            raise InputError(f"This store runs on event time, so an impression needs its time. Give {column}.")
        refuse_future(batch.times, time.time())
        return round(float(np.sort(batch.times)[(len(batch) - 1) // 2]) * 1000)

    def feedback(self, id: str, row: int, label: float = 1.0) -> Outcome:
        """Label the row at a place of an impression's request, in one round trip. The highest label of a row stands.

        It returns "accepted"; "early" if the impression has not come yet; "repeated" if it changes nothing; or "late"
        if the window has closed. A row that the impression did not show raises `InputError`.
        """
        (outcome,) = self.write_all([self.check_feedback(id, row, label)])
        if outcome == "not shown":
            raise not_shown(id, row)
        return outcome

    def check_feedback(self, id: str, row: int, label: float = 1.0) -> Feedback:
        """Check the arguments of `feedback`, and return them as `write_all` takes them. It does no I/O."""
        if isinstance(row, bool) or not isinstance(row, int | np.integer) or not 0 <= row < MAX_PLACE:
            raise InputError(f"row should be a place in the request's rows, counted from 0, not {quote(row)}.")
        if not isinstance(label, int | float | np.integer | np.floating) or not 0 <= label <= 1:
            raise InputError(f"A label should be a number from 0 to 1, not {quote(label)}.")
        return Feedback(_digest(id), int(row), float(label))

    def write_all(self, writes: Sequence[Impression | Feedback]) -> list[Outcome]:
        """Write checked impressions and feedback in order, in one round trip or transaction. Return their outcomes.

        Feedback for a row that its impression did not show has the outcome "not shown", and changes nothing.
        """
        return self._backend.write(self._settings(), writes)

    def counts(self) -> LearningCounts:
        """Return the counts as they are now, whether or not a learner runs."""
        state, lag = self._backend.poll(self._settings(self._refresh_spec()))
        progress = Progress.of(state)
        return LearningCounts(
            waiting=state.recorded_rows - state.closed_rows,
            backlog=max(state.closed_rows - progress.rows, 0),
            learned=progress.learned,
            positives=progress.positives,
            skipped=progress.rows - progress.learned,
            lost=state.lost,
            late=state.late,
            unmatched=state.unmatched,
            lag_seconds=lag / 1000,
            bytes=state.bytes,
            auc=progress.auc,
            log_loss=progress.log_loss,
            calibration=progress.calibration,
            label_rate=progress.label_rate,
        )

    def poll(self) -> LogState:
        """Close the windows that have ended under the stored spec, and return the log's state."""
        return self._backend.poll(self._settings(self._refresh_spec()))[0]

    def read(self, after: int, through: int, rows: int) -> list[StoredImpression]:
        """Return the kept impressions between two numbers, until they have so many rows. `through` must be closed."""
        return self._backend.read(after, through, rows)

    def acknowledge(self, progress: Progress) -> None:
        """Note what the store has committed, which lets the log delete impressions that are old enough."""
        self._backend.acknowledge(self._settings(), progress.through, orjson.dumps(progress).decode())

    def erase(self, fids: Int64Array) -> None:
        """Have the learner leave these FIDs out of every impression recorded so far. `Store.erase` calls this."""
        if len(fids):
            self._backend.add_erasure(fids.tobytes())

    def erasures(self, after: int) -> list[Erasure]:
        """Return the erasures that followed the one with this serial number."""
        return self._backend.erasures(after)

    def _settings(self, spec: Spec | None = None) -> Settings:
        spec = spec or self._spec()
        if spec.join_window is None:
            spec = self._refresh_spec()
        if spec.join_window is None:
            raise InputError(
                f"The spec of {quote(spec.name)} has no join_window, so it keeps no impressions. "
                'Add join_window = "10m" to the spec, and run fidstore apply.'
            )
        return Settings(round(spec.join_window * 1000), spec.join_budget or DEFAULT_BUDGET, spec.time is not None)


def not_shown(id: str, row: int) -> InputError:
    return InputError(f"Impression {quote(id)} did not show row {row}. Rows count from 0 in its request.")


def _digest(id: str) -> bytes:
    """An id may name a user or a session, so it is not stored either."""
    return hashlib.blake2b(check_name(id, "An impression's id").encode(), digest_size=16).digest()


def _check_places(places: Sequence[int] | np.ndarray, rows: int) -> Int64Array:
    array = np.asarray(places)
    listed = array.tolist()
    is_flat = array.ndim == 1 and (array.dtype.kind in "iu" or not listed)
    if not is_flat or len(set(listed)) < len(listed) or not all(0 <= place < rows for place in listed):
        raise InputError(f"The places should be different whole numbers from 0 to {rows - 1}.")
    return array.astype(np.int64)
