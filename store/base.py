"""What every store provides, and the checks on what it is given."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

import numpy as np

from ..featurizer import Batch, Spec, outcomes
from ..featurizer.arrays import Float32Array, Float64Array, Int64Array
from ..featurizer.batch import as_floats
from ..featurizer.columns import as_column
from ..featurizer.errors import CellError, InputError, LimitError, StoreUnavailable, quote

MAX_FLOATS = 2**28  # in the vectors of one call
MAX_REQUEST_ID_LENGTH = 256


@dataclass(frozen=True)
class Applied:
    """What an update did. If `repeated`, its request id had been applied before, and nothing changed now."""

    request_id: str
    repeated: bool
    fids: int
    rows_created: int


@dataclass(frozen=True)
class RegionStats:
    """The rows of one slot, or of a pool that slots share. `waiting` FIDs have not reached `min_count`."""

    slots: list[str]
    rows: int
    waiting: int
    bytes: int


@dataclass(frozen=True)
class Stats:
    """`bytes` counts keys and records, without the backend's overhead. `clock` is in Unix seconds."""

    rows: int
    waiting: int
    bytes: int
    clock: float
    regions: list[RegionStats]


class Store(ABC):
    """A learning vector for every FID. Threads may share one; a forked process opens its own."""

    spec: Spec

    def lookup(self, fids: Any) -> Float32Array:
        """Return (n, dim) vectors for FIDs or a `Batch`. Narrower slots are padded with zeros. No row is created."""
        return self._lookup(self._check_fids(fids))

    def update(
        self, fids: Any, gradients: Any, *, request_id: str | None = None, labels: Any = None, time: Any = None
    ) -> Applied:
        """Sum the gradients of each FID and take one optimizer step: all of it, once, or none of it.

        `gradients` are those of a summed loss, shaped as `lookup`'s result. With a `Batch` they may be pooled by slot,
        and its labels and times are used. `labels` has one per FID. `time` is the event time, or one per example.
        """
        if isinstance(fids, Batch):
            if isinstance(gradients, Mapping):
                gradients = fids.unpool(gradients, self.spec.width)
            time = fids.times if time is None else time
            labels = fids.per_fid(fids.labels) if labels is None and fids.labels is not None else labels
        fids = self._check_fids(fids)
        gradients = as_floats(gradients, (len(fids), self.spec.width), "The gradients")
        labels, times = _check_labels(labels, len(fids)), self._check_time(time, len(fids))
        if request_id is None:
            request_id = secrets.token_hex(16)
        elif not isinstance(request_id, str) or not 0 < len(request_id) <= MAX_REQUEST_ID_LENGTH:
            raise InputError(f"request_id should be text of 1 to {MAX_REQUEST_ID_LENGTH} characters.")
        try:
            return self._update(fids, gradients, request_id, labels, times)
        except StoreUnavailable as error:
            advice = f"To apply this update exactly once, send it again with request_id {quote(request_id)}."
            message = str(error) if error.request_id else f"{str(error).rstrip('.')}. {advice}"
            raise StoreUnavailable(message, request_id) from None

    def __len__(self) -> int:
        """Return the number of stored rows, with those that are forgotten but not yet swept."""
        return self.stats().rows

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    @abstractmethod
    def stats(self) -> Stats: ...

    @abstractmethod
    def sweep(self) -> int:
        """Erase every forgotten row now, as the background sweep does in time. Return how many."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _lookup(self, fids: Int64Array) -> Float32Array: ...

    @abstractmethod
    def _update(
        self,
        fids: Int64Array,
        gradients: Float32Array,
        request_id: str,
        labels: Float32Array | None,
        times: Float64Array | None,
    ) -> Applied: ...

    def _check_fids(self, fids: Any) -> Int64Array:
        array = fids.fids if isinstance(fids, Batch) else as_fids(fids)
        if len(array) * self.spec.width > MAX_FLOATS:
            raise LimitError(f"{len(array):,} FIDs are too many; one call takes {MAX_FLOATS // self.spec.width:,}.")
        return array

    def _check_time(self, time: Any, count: int) -> Float64Array | None:
        if time is None:
            if self.spec.time is not None and count:
                raise InputError(
                    f"This store runs on event time, so an update needs its time ({quote(self.spec.time)})."
                )
            return None
        if self.spec.time is None:
            raise InputError('This store runs on the wall clock. To give event times, name "time" in its spec.')
        several = isinstance(time, list | tuple) or np.ndim(time) > 0
        try:
            times = outcomes.times(as_column("time", time) if several else [time], "time")
        except CellError as error:
            raise InputError(f"time: {error.problem}") from None
        return times if len(times) else self._check_time(None, count)


def as_fids(fids: Any) -> Int64Array:
    """Return integers, or their decimal strings, as a flat int64 array."""
    try:
        if isinstance(fids, list | tuple):
            if not {bool, float}.isdisjoint(kinds := set(map(type, fids))):
                raise TypeError
            fids = list(map(int, fids)) if kinds <= {str, int} else fids
        array = np.asarray(fids)
        if array.ndim != 1 or (
            array.size and (array.dtype.kind not in "iu" or array.dtype == np.uint64 and array.max() >> 63)
        ):
            raise TypeError
    except (TypeError, ValueError):
        raise InputError(
            "FIDs should be a flat list of 64-bit integers or their decimal strings, not floats."
        ) from None
    return np.require(array, np.int64, ["C", "A", "W"])


def _check_labels(labels: Any, count: int) -> Float32Array | None:
    if labels is None:
        return None
    labels = as_floats(labels, (count,), "The labels, one for each FID,", kinds="fiub")
    if not ((labels >= 0) & (labels <= 1)).all():
        raise InputError("Labels should be from 0 to 1.")
    return labels
