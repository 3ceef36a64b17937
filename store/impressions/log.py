"""The calls on a namespace's impression log."""

import hashlib
import time
from collections.abc import Callable, Sequence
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
from .labels import Labels, encode_labels
from .progress import LearningCounts, Progress

DEFAULT_BUDGET = 1_000_000_000
MAX_PLACE = 1_000_000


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

        `batch` is the whole request. `probabilities`, if any, are its predictions: (rows,), or for several tasks
        (rows, tasks). `places` are the rows that were shown, in order; by default all. Under event time the batch must
        have its `times`. Its labels and groups are ignored. An impression is "lost", and counted, if the log is full.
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
            if probabilities.shape != self._spec().label_shape(len(batch)):
                raise InputError("Give one probability for each row of the request and each task.")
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

    def feedback(self, id: str, row: int, label: Labels = None) -> Outcome:
        """Label the row at a place of an impression's request, in one round trip.

        `label` is {task: label}, or the first task's label alone, which by default is 1. For each task of a row the
        highest label stands, so feedback may be repeated, and may come in any order.

        It returns "accepted"; "early" if the impression has not come yet; "repeated" if it changes nothing; or "late"
        if the window has closed. A row that the impression did not show raises `InputError`.
        """
        (outcome,) = self.write_all([self.check_feedback(id, row, label)])
        if outcome == "not shown":
            raise not_shown(id, row)
        return outcome

    def check_feedback(self, id: str, row: int, label: Labels = None) -> Feedback:
        """Check the arguments of `feedback`, and return them as `write_all` takes them. It writes nothing."""
        if isinstance(row, bool) or not isinstance(row, int | np.integer) or not 0 <= row < MAX_PLACE:
            raise InputError(f"row should be a place in the request's rows, counted from 0, not {quote(row)}.")
        return Feedback(_digest(id), int(row), encode_labels(label, self._joined_spec().targets))

    def write_all(self, writes: Sequence[Impression | Feedback]) -> list[Outcome]:
        """Write checked impressions and feedback in order, in one round trip or transaction. Return their outcomes.

        Feedback for a row that its impression did not show has the outcome "not shown", and changes nothing.
        """
        return self._backend.write(self._settings(), writes)

    def counts(self) -> LearningCounts:
        """Return the counts as they are now, whether or not a learner runs."""
        state, lag = self._backend.poll(self._settings(self._refresh_spec()))
        return LearningCounts.of(state, lag, [target.name for target in self._spec().targets])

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
        spec = self._joined_spec(spec)
        assert spec.join_window is not None
        return Settings(round(spec.join_window * 1000), spec.join_budget or DEFAULT_BUDGET, spec.time is not None)

    def _joined_spec(self, spec: Spec | None = None) -> Spec:
        """Return the spec, or raise if not even the one that is stored now has a `join_window`."""
        spec = spec or self._spec()
        if spec.join_window is None:
            spec = self._refresh_spec()
        if spec.join_window is None:
            raise InputError(
                f"The spec of {quote(spec.name)} has no join_window, so it keeps no impressions. "
                'Add join_window = "10m" to the spec, and run fidstore apply.'
            )
        return spec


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
