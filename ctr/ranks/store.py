"""A store whose lookups and updates all ranks make together.

    lookup   deduplicate -> all-to-all of FIDs -> each owner looks up -> all-to-all of vectors
    update   sum per FID -> all-to-all of gradients -> each owner commits once -> all learn how that went

The ranks' updates become one optimizer step, as if their batches had been joined in the order of the ranks. It has the
request id, the mark and the fence of rank 0. Whatever goes wrong on one rank, all raise the same error, so they stay in
step and can try again together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Float64Array, Int64Array, padded
from ...common.errors import FidstoreError, InputError, RankFailed, StoreFull, StoreUnavailable
from ...featurizer import Spec
from ...store import Applied, Blob, Explanation, Mark, Stats, Store
from ...store.batches import join_codes
from ...store.open import direct
from ...store.ownership import Contribution, Ownership
from ...store.types import Lookup, Update
from .group import Message, Ranks, describe_error, errors_in

# An owner finds out only while it computes that a row would overflow, and the others may have committed by then. So
# the owners first make a dry run of an update that has a gradient larger than this.
_LARGE_GRADIENT = 1e4


class CollectiveStore(Store):
    """`lookup` and `update` are collective. Every other call goes straight to the store, from this rank alone.

    It does not own the store, and `close` leaves that open.
    """

    def __init__(self, store: Store, process_group: Any) -> None:
        self.ranks = Ranks(process_group)
        self._store = direct(store, "shared among ranks")
        self._ownership = Ownership(self._store, self.ranks.rank, self.ranks.size)
        self._lookups_joined = 0

    @property
    def spec(self) -> Spec:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._store.spec

    def read(self, fids: Any, **options: Any) -> Lookup:  # pyright: ignore[reportIncompatibleMethodOverride]
        """A rank whose arguments are wrong still joins the exchange, to tell the others."""
        joined_before = self._lookups_joined
        try:
            return super().read(fids, **options)
        except FidstoreError as error:
            if self._lookups_joined == joined_before:
                raise self._share_error("a lookup", error) from None
            raise

    def _read(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        self._lookups_joined += 1
        call = f"a lookup of {dim} coordinates{' with counts' if counts else ''}"
        try:
            routing = self._ownership.route(fids, codes)
        except FidstoreError as error:
            raise self._share_error(call, error) from None
        asked = self._exchange(call, {}, {"fids": routing.distinct.keys, "codes": routing.codes}, routing.sizes)

        width = dim + self.spec.count_floats if counts else dim
        sizes = [len(message.arrays["fids"]) for message in asked]
        error = None
        try:
            answers = self._answer(asked, dim, counts) if sum(sizes) else np.zeros((0, width), np.float32)
        except FidstoreError as failure:
            error = failure
            answers = np.full((sum(sizes), width), np.nan, np.float32)

        # Each rank's answer ends in one more row, which says whether the owner failed.
        answers = np.insert(answers, np.cumsum(sizes), error is not None, axis=0)
        expected = [size + 1 for size in routing.sizes]
        found = self.ranks.all_to_all(answers, [size + 1 for size in sizes], expected)
        last_rows = np.cumsum(expected) - 1
        if found[last_rows, 0].any():
            raise self.ranks.share_errors(error)[0]
        found = np.delete(found, last_rows, axis=0)

        gather = routing.distinct.gather
        if not counts:
            return Lookup(gather(found), None)
        return Lookup(gather(found[:, :dim]), gather(found[:, dim:]).reshape(len(fids), *self.spec.count_shape))

    def _answer(self, asked: list[Message], dim: int, counts: bool) -> Float32Array:
        """Return a row for each FID that the ranks asked this one for: its vector, and then any counts."""
        parts = [(message.arrays["fids"], message.arrays.get("codes")) for message in asked]
        fids = np.concatenate([fids for fids, _ in parts])
        if not counts:
            return self._store.lookup(fids, codes=join_codes(parts), dim=dim)
        vectors, found_counts = self._store.lookup(fids, codes=join_codes(parts), dim=dim, counts=True)
        return np.concatenate([vectors, found_counts.reshape(len(fids), -1)], axis=1)

    def check_update(self, fids: Any, gradients: Any, **options: Any) -> Update:
        """A rank whose arguments are wrong still joins the exchange, to tell the others."""
        try:
            return super().check_update(fids, gradients, **options)
        except FidstoreError as error:
            raise self._share_error("an update", error) from None

    def _update(self, update: Update) -> Applied:
        try:
            routing = self._ownership.route(update.fids, update.codes)
            contribution = self._ownership.contribution(update, routing)
            note = {
                "request_id": update.request_id,
                "mark": None if update.mark is None else astuple(update.mark),
                "fence": update.fence,
                "time": self._store.event_time(update.times),
                "fids": len(update.fids),
                "dim": update.gradients.shape[1],
                "labelled": list(contribution.labelled.items()),
                "is_large": bool(np.abs(contribution.gradients).max(initial=0) > _LARGE_GRADIENT),
            }
        except FidstoreError as error:
            raise self._share_error("an update", error) from None
        arrays = {name: array for name, array in contribution._asdict().items() if name != "labelled"}
        messages = self._exchange("an update", note, arrays, routing.sizes)
        notes = [message.note for message in messages]
        own: Update | FidstoreError
        try:
            own = self._own_update(messages)
        except FidstoreError as error:
            own = error

        if any(each["is_large"] for each in notes):
            errors = self.ranks.share_errors(own if isinstance(own, FidstoreError) else self._store.dry_run(own))
            if errors:
                raise errors[0]
        result = own if isinstance(own, FidstoreError) else self._commit(own)
        return self._agree(result, notes[0]["request_id"], sum(each["fids"] for each in notes))

    def _commit(self, own: Update) -> Applied | FidstoreError:
        has_work = len(own.fids) or own.times is not None or own.mark or own.fence is not None or own.new_counts
        return self._store.update_all([own])[0] if has_work and own.shards else Applied("", True, 0, 0)

    def _own_update(self, messages: list[Message]) -> Update:
        notes = [message.note for message in messages]
        dim = max(note["dim"] for note in notes)
        contributions = [_contribution(message, dim) for message in messages]
        times = [note["time"] / 1000 for note in notes if note["time"]]  # each is the median of one rank's
        first = notes[0]
        return self._ownership.own_update(contributions, first["request_id"])._replace(
            times=np.array(times) if times else None,
            mark=None if first["mark"] is None else Mark(*first["mark"]),
            fence=first["fence"],
        )

    def _agree(self, result: Applied | FidstoreError, request_id: str, fids: int) -> Applied:
        """Tell every rank how each owner's commit went, and return or raise the same on all."""
        own = [0, not result.repeated, result.rows_created] if isinstance(result, Applied) else [1, 0, 0]
        failed, written, rows_created = self.ranks.gather(np.array(own, np.int64)).sum(axis=0).tolist()
        if not failed:
            return Applied(request_id, bool(fids) and not written, fids if written else 0, rows_created)
        errors = self.ranks.share_errors(None if isinstance(result, Applied) else result)
        error = next((each for each in errors if not isinstance(each, StoreFull | InputError)), errors[0])
        if written and isinstance(error, StoreFull | InputError):  # which would claim that nothing was written
            error = StoreUnavailable(f"This update reached only some shards. {error}")
        if isinstance(error, StoreUnavailable) and error.request_id:
            error.request_id = request_id
        raise error

    def _exchange(self, call: str, note: dict[str, Any], arrays: dict[str, Any], sizes: Sequence[int]) -> list[Message]:
        """Send each owner its rows. Raise if a rank cannot make the call, or is making another."""
        call = f"{call} in {self.spec.name}, of {self._store.shards} shards"
        given = {name: array for name, array in arrays.items() if array is not None}
        messages = self.ranks.exchange(note | {"call": call}, given, sizes)
        notes = [message.note for message in messages]
        if errors := errors_in(notes):
            raise errors[0]
        for rank, other in enumerate(notes):
            if other["call"] != notes[0]["call"]:
                raise RankFailed(
                    f"The ranks are out of step: rank 0 makes {notes[0]['call']}, and rank {rank} {other['call']}. "
                    "Every rank must call forward and step equally often, with no rows if it has none."
                )
        return messages

    def _share_error(self, call: str, error: FidstoreError) -> FidstoreError:
        """Tell the other ranks that this one cannot make a call. Return the error that all of them raise."""
        try:
            self._exchange(call, describe_error(error), {}, [0] * self.ranks.size)
        except FidstoreError as shared:
            return shared
        return error

    def stats(self) -> Stats:
        return self._store.stats()

    def live_stats(self, scan_limit: int | None = None) -> Stats:
        return self._store.live_stats(scan_limit)

    def refresh_spec(self) -> Spec:
        return self._store.refresh_spec()

    def sweep(self) -> int:
        return self._store.sweep()

    def scan(self) -> Iterator[tuple[Int64Array, Float32Array]]:
        return self._store.scan()

    def apply(self, spec: Spec) -> list[str]:
        return self._store.apply(spec)

    def close(self) -> None:
        pass

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        return self._store.assign(fids, vectors, request_id=request_id, time=times)

    def _explain(self, fids: Int64Array) -> Explanation:
        return self._store.explain(int(fids[0]))

    def _erase(self, fids: Int64Array) -> int:
        return self._store.erase(fids)

    def _get_blob(self, name: str, unless_tag: str) -> Blob | None:
        return self._store.get_blob(name, unless_tag=unless_tag)

    def _put_blob(self, name: str, data: bytes, replaces: int | None, guarded: bool, exported: bool) -> int:
        return self._store.put_blob(name, data, replaces=replaces, guarded=guarded, exported=exported)


def _contribution(message: Message, dim: int) -> Contribution:
    arrays = message.arrays
    gradients = padded(arrays["gradients"], dim)
    labelled = dict(message.note["labelled"])
    return Contribution(
        arrays["fids"], arrays.get("codes"), gradients, arrays["occurrences"], arrays.get("counts"), labelled
    )
