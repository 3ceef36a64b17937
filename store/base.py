"""What every store provides."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Literal, Self, overload

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int64Array
from ..common.errors import InputError, LimitError, StoreError, StoreUnavailable, quote
from ..featurizer import Batch, Spec
from ..featurizer.batch import as_floats
from ..featurizer.parsing.outcomes import MAX_WEIGHT
from .types import Applied, Blob, Explanation, Lookup, Mark, Stats, Update
from .validation import check_codes, check_dim, check_fids, check_name, check_range, check_time

MAX_BLOB_BYTES = 250_000_000


class Store(ABC):
    """A learning vector for every FID. Threads may share one; a forked process opens its own."""

    spec: Spec
    in_process = False
    """Whether its calls never wait for a disk or a server."""

    @overload
    def lookup(
        self, fids: Any, *, codes: Any = None, dim: int | None = None, counts: Literal[False] = False
    ) -> Float32Array: ...
    @overload
    def lookup(
        self, fids: Any, *, codes: Any = None, dim: int | None = None, counts: Literal[True]
    ) -> tuple[Float32Array, Float32Array]: ...

    def lookup(self, fids: Any, *, codes: Any = None, dim: int | None = None, counts: bool = False) -> Any:
        """Return (n, dim) vectors for FIDs or a `Batch`. Narrower slots are padded with zeros. No row is created.

        With `counts`, also return (n, 2, half-lives): each FID's decayed shows, and its clicks.
        `codes` are for mode `semantic`; a `Batch` brings its own. `dim` asks for only so many first coordinates.
        """
        found = self.read(fids, codes=codes, dim=dim, counts=counts)
        if found.renew is not None:
            found.renew()
        return (found.vectors, found.counts) if counts else found.vectors

    def read(
        self, fids: Any, *, codes: Any = None, dim: int | None = None, counts: bool = False, asked_at: int | None = None
    ) -> Lookup:
        """Do the part of `lookup` that writes nothing, and so never waits for a writer.

        `asked_at` is when the request arrived, by `time.monotonic_ns`. A refresh of the cache that began after that
        time need not be repeated, so requests that wait together share one round trip.
        """
        if counts and not self.spec.counted:
            raise InputError("No slot keeps counts. Put counts = true in the spec of a new namespace.")
        checked = check_fids(fids, self.spec.width)
        return self._read(checked, check_codes(fids, codes, len(checked)), check_dim(dim, self.spec), counts, asked_at)

    def update(
        self,
        fids: Any,
        gradients: Any,
        *,
        request_id: str | None = None,
        codes: Any = None,
        dim: int | None = None,
        labels: Any = None,
        weights: Any = None,
        time: Any = None,
        mark: Mark | None = None,
        fence: int | None = None,
    ) -> Applied:
        """Sum the gradients of each FID and take one optimizer step: all of it, once, or none of it.

        `gradients` are those of a summed loss, shaped as `lookup`'s result. `labels` and their `weights`, one per FID,
        feed the counts. `time` is the event time, or one per example. A `Batch` brings its own labels, weights and
        times, and its gradients may be pooled by slot. With `dim` they are of the first coordinates, the rest being 0.
        """
        dim = check_dim(dim, self.spec)
        if isinstance(batch := fids, Batch):
            if isinstance(gradients, Mapping):
                gradients = batch.unpool(gradients, dim)
            time = batch.times if time is None else time
            if self.spec.counted:
                labels = batch.per_fid(batch.labels) if labels is None else labels
                weights = batch.per_fid(batch.weights) if weights is None else weights
        fids = check_fids(fids, self.spec.width)
        gradients = as_floats(gradients, (len(fids), dim), "The gradients")
        codes = check_codes(batch, codes, len(fids))
        labels = check_range(labels, len(fids), "The labels, one for each FID,", 1)
        weights = check_range(weights, len(fids), "The weights, one for each FID,", MAX_WEIGHT)
        times = check_time(time, self.spec)
        if times is None and self.spec.time is not None and len(fids):
            raise InputError(f"This store runs on event time, so an update needs its time ({quote(self.spec.time)}).")
        if mark is not None:
            check_name(mark.run, "A mark's run")
            check_name(mark.note, "A mark's note", shortest=0)
            if type(mark.sequence) is not int or not 0 <= mark.sequence < 2**63:
                raise InputError("A mark's sequence should be a 64-bit integer from 0 up.")
        with _retriable(request_id) as request_id:
            return self._update(Update(fids, codes, gradients, request_id, labels, weights, times, mark, fence))

    def assign(self, fids: Any, vectors: Any, *, request_id: str | None = None, time: Any = None) -> Applied:
        """Give FIDs these (n, dim) vectors, with fresh optimizer state, whatever their `min_count`. Counts are kept.

        Of a FID that comes twice, the last vector stands. Under event time the rows are as old as `time`, or the clock.
        """
        fids = check_fids(fids, self.spec.width)
        vectors = as_floats(vectors, (len(fids), None), "The vectors")
        if not np.isfinite(vectors).all():
            raise InputError("The vectors hold NaN or infinity. Nothing was changed.")
        with _retriable(request_id) as request_id:
            return self._assign(fids, vectors, request_id, check_time(time, self.spec))

    def erase(self, fids: Any) -> int:
        """Forget these FIDs now, and return how many were known. A mode that cannot forget one FID refuses."""
        return self._erase(check_fids(fids, 1))

    def explain(self, fid: int | str) -> Explanation:
        """Say why a FID has the vector that it has. This does not count as seeing it."""
        return self._explain(check_fids([fid], 1))

    def get_blob(self, name: str, *, unless_tag: str = "") -> Blob | None:
        """Return the newest version, or None if there is none. If it has that tag, its `data` is left empty."""
        return self._get_blob(check_name(name, "A blob's name"), unless_tag)

    def put_blob(
        self, name: str, data: bytes, *, replaces: int | None = None, guarded: bool = False, exported: bool = True
    ) -> int:
        """Store a new version and return its number.

        With `replaces`, raise `VersionConflict` unless that is the newest version; 0 stands for none.
        """
        if len(data) > MAX_BLOB_BYTES:
            raise LimitError(f"A blob of {len(data):,} bytes is too large; the limit is {MAX_BLOB_BYTES:,}.")
        if replaces is not None and not 0 <= replaces < 2**53:
            raise InputError(f"There is no version {replaces}.")
        return self._put_blob(check_name(name, "A blob's name"), bytes(data), replaces, guarded, exported)

    def __len__(self) -> int:
        """Return the number of stored rows, with those that are forgotten but not yet swept."""
        return self.stats().rows

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy of a model uses the same store."""
        return self

    def __reduce__(self) -> Any:
        raise StoreError("An open store cannot be pickled. Open it in each process, and save a model's state_dict().")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    @abstractmethod
    def stats(self) -> Stats: ...

    @abstractmethod
    def refresh_spec(self) -> Spec:
        """Return the spec as it is stored now. `spec` is the one that this process saw last."""

    @abstractmethod
    def sweep(self) -> int:
        """Erase every forgotten row now, as the background sweep does in time. Return how many."""

    @abstractmethod
    def scan(self) -> Iterator[tuple[Int64Array, Float32Array]]:
        """Yield the FIDs and vectors of all live rows of mode `full`, a page at a time. Not over HTTP."""

    @abstractmethod
    def apply(self, spec: Spec) -> list[str]:
        """Change the spec of live data, and return what changed. Not over HTTP.

        Slots can be added and retired, and `ttl`, `min_count` and the optimizer's rates changed. Every process that has
        the store open follows. What would make stored rows mean something else is refused.
        """

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _read(
        self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None
    ) -> Lookup: ...

    @abstractmethod
    def _update(self, update: Update) -> Applied: ...

    @abstractmethod
    def _assign(
        self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None
    ) -> Applied: ...

    @abstractmethod
    def _explain(self, fids: Int64Array) -> Explanation: ...

    @abstractmethod
    def _erase(self, fids: Int64Array) -> int: ...

    @abstractmethod
    def _get_blob(self, name: str, unless_tag: str) -> Blob | None: ...

    @abstractmethod
    def _put_blob(self, name: str, data: bytes, replaces: int | None, guarded: bool, exported: bool) -> int: ...


def not_over_http(verb: str) -> StoreError:
    return StoreError(f"A store is not {verb} over HTTP. Give the folder or the Redis that the service uses.")


@contextmanager
def _retriable(request_id: str | None) -> Iterator[str]:
    """Give a write an id, and name it if the outcome is unknown."""
    request_id = secrets.token_hex(16) if request_id is None else check_name(request_id, "request_id")
    try:
        yield request_id
    except StoreUnavailable as error:
        advice = f"To apply this exactly once, send it again with request_id {quote(request_id)}."
        message = str(error) if error.request_id else f"{str(error).rstrip('.')}. {advice}"
        raise StoreUnavailable(message, request_id) from None
