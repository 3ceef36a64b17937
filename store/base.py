"""What every store provides. It checks the arguments, and leaves the work to `ShardedStore` or `HttpStore`."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, Literal, Self, overload

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int64Array
from ..common.errors import FidstoreError, InputError, LimitError, StoreError, StoreUnavailable, quote
from ..featurizer import Batch, Spec
from ..featurizer.batch import as_floats
from ..featurizer.parsing.outcomes import MAX_WEIGHT
from .batches import join_batches
from .impressions import ImpressionLog
from .types import Applied, Blob, Explanation, Lookup, Mark, Stats, Update
from .validation import (
    MAX_NOTE_LENGTH,
    check_codes,
    check_count,
    check_dim,
    check_fids,
    check_labels,
    check_name,
    check_range,
    check_time,
)

MAX_BLOB_BYTES = 250_000_000


class Store(ABC):
    """A learning vector for every FID. Threads may share one; a forked process opens its own."""

    spec: Spec
    generation = 0
    """How often `import --replace` had replaced the namespace when this process last read from it."""
    in_process = False
    """Whether its calls never wait for a disk or a server."""
    location: str | None = None
    """What another process gives as --store to open it. None if there is no such thing, or it could hold a secret."""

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

        With `counts`, also return (n, 2, half-lives): each FID's decayed shows, and its clicks. For several tasks
        that is (n, tasks, 2, half-lives), and the clicks of a task with the loss "mse" are the sum of its values.
        `codes` are for mode `semantic`; a `Batch` brings its own. `dim` asks for only so many first coordinates.
        """
        found = self.read(fids, codes=codes, dim=dim, counts=counts)
        if found.renew is not None:
            found.renew()
        return (found.vectors, found.counts) if counts else found.vectors

    def read(
        self,
        fids: Any,
        *,
        codes: Any = None,
        dim: int | None = None,
        counts: bool = False,
        asked_at: int | None = None,
        renew: bool = True,
    ) -> Lookup:
        """Do the part of `lookup` that writes nothing, and so never waits for a writer.

        `asked_at` is when the request arrived, by `time.monotonic_ns`. A refresh of the cache that began after that
        time need not be repeated, so requests that wait together share one round trip.
        With `renew=False` the FIDs do not count as seen, so their ttl runs on.
        """
        if counts and not self.spec.counted:
            raise InputError("No slot keeps counts. Put counts = true in the spec of a new namespace.")
        checked = check_fids(fids, self.spec.width)
        read = self._read if renew else self._peek
        return read(checked, check_codes(fids, codes, len(checked)), check_dim(dim, self.spec), counts, asked_at)

    def update(self, fids: Any, gradients: Any, **options: Any) -> Applied:
        """Sum the gradients of each FID and take one optimizer step, once. `check_update` describes the arguments.

        Each shard takes all of its part or none. If only some shards took theirs, `StoreUnavailable` names the request
        id, and sending the update again with it finishes the rest. Until then, a reader may see only those parts.
        """
        update = self.check_update(fids, gradients, **options)
        (result,) = self.update_all([update])
        if isinstance(result, FidstoreError):
            raise result
        return result

    def check_update(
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
    ) -> Update:
        """Check the arguments of `update`, and return them as `update_all` takes them. It does no I/O.

        `gradients` are those of a summed loss, shaped as `lookup`'s result. `labels` and their `weights`, one per FID,
        feed the counts. For several tasks the labels are (n, tasks), with NaN where a task has none. `time` is the
        event time, or one per example. A `Batch` brings its own labels, weights and times, and its gradients may be
        pooled by slot. With `dim` they are of the first coordinates, the rest being 0.

        An update whose `fence` is lower than one that the store has seen is refused with `VersionConflict`. So a
        writer that takes over from another sends a higher one, and the other can write no more, even if it was paused.
        """
        spec = self.spec
        dim = check_dim(dim, spec)
        if isinstance(fids, Batch):
            if isinstance(gradients, Mapping):
                gradients = fids.unpool(gradients, dim)
            own = join_batches(spec, [fids])
            time = own.time if time is None else time
            labels = own.labels if labels is None else labels
            weights = own.weights if weights is None else weights
        checked = check_fids(fids, spec.width)
        count = len(checked)
        gradients = as_floats(gradients, (count, dim), "The gradients")
        codes = check_codes(fids, codes, count)
        labels = check_labels(labels, count, spec, "The labels, one for each FID,")
        weights = check_range(weights, count, "The weights, one for each FID,", MAX_WEIGHT)
        times = check_time(time, spec)
        if times is None and spec.time is not None and count:
            raise InputError(f"This store runs on event time, so an update needs its time ({quote(spec.time)}).")
        if mark is not None:
            check_name(mark.run, "A mark's run")
            check_name(mark.note, "A mark's note", shortest=0, longest=MAX_NOTE_LENGTH)
            check_count(mark.sequence, "A mark's sequence")
        if fence is not None:
            check_count(fence, "A fence")
        return Update(checked, codes, gradients, _request_id(request_id), labels, weights, times, mark, fence)

    def update_all(self, updates: Sequence[Update]) -> list[Applied | FidstoreError]:
        """Apply checked updates in order, in as few commits as can be. Return what each did, or its own error."""
        results = self._update_all(updates)
        for index, result in enumerate(results):
            if isinstance(result, StoreUnavailable):
                results[index] = _with_request_id(result, updates[index].request_id)
        return results

    def assign(self, fids: Any, vectors: Any, *, request_id: str | None = None, time: Any = None) -> Applied:
        """Give FIDs these (n, dim) vectors, with fresh optimizer state, whatever their `min_count`. Counts are kept.

        Of a FID that comes twice, the last vector stands. Under event time the rows are as old as `time`, or the clock.
        """
        fids = check_fids(fids, self.spec.width)
        vectors = as_floats(vectors, (len(fids), None), "The vectors")
        if not np.isfinite(vectors).all():
            raise InputError("The vectors hold NaN or infinity. Nothing was changed.")
        request_id = _request_id(request_id)
        try:
            return self._assign(fids, vectors, request_id, check_time(time, self.spec))
        except StoreUnavailable as error:
            raise _with_request_id(error, request_id) from None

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

        With `replaces`, raise `VersionConflict` unless that is the newest version; 0 stands for none. A `guarded` blob
        cannot be overwritten by accident: only by a call that gives `replaces` or is `guarded` itself. A blob that is
        not `exported`, such as a lease, stays out of backups.
        """
        if len(data) > MAX_BLOB_BYTES:
            raise LimitError(f"A blob of {len(data):,} bytes is too large; the limit is {MAX_BLOB_BYTES:,}.")
        if replaces is not None and not 0 <= replaces < 2**53:
            raise InputError(f"There is no version {replaces}.")
        return self._put_blob(check_name(name, "A blob's name"), bytes(data), replaces, guarded, exported)

    @property
    def impression_log(self) -> ImpressionLog:
        """The log that joins what was shown with its feedback. It needs a `join_window`. Not over HTTP."""
        raise StoreError("Over HTTP the service keeps the impressions. Send them to /v1/impressions or /v1/predict.")

    def __len__(self) -> int:
        """Return the number of embedding rows, with those that are forgotten but not yet swept."""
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
    def live_stats(self, scan_limit: int | None = None) -> Stats:
        """Return `stats` without the records that are past their ttl but not yet swept.

        With a ttl this scans every record. A store that holds more than `scan_limit` is not scanned, and gives `stats`.
        """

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

    def _peek(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        """Do as `_read`, but renew nothing."""
        raise StoreError("This store cannot read embedding rows without renewing them.")

    def _update_all(self, updates: Sequence[Update]) -> list[Applied | FidstoreError]:
        """Apply them one by one. A store that can commit several together overrides this."""
        results: list[Applied | FidstoreError] = []
        for update in updates:
            try:
                results.append(self._update(update))
            except FidstoreError as error:
                results.append(error)
        return results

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


def _request_id(given: str | None) -> str:
    return secrets.token_hex(16) if given is None else check_name(given, "request_id")


def _with_request_id(error: StoreUnavailable, request_id: str) -> StoreUnavailable:
    """A write that ends this way may have been applied, so its error names the id that makes a retry safe."""
    if error.request_id:
        return error
    advice = f"To apply this exactly once, send it again with request_id {quote(request_id)}."
    return StoreUnavailable(f"{str(error).rstrip('.')}. {advice}", request_id)
