"""A store whose arithmetic runs in this process, over any backend."""

import hashlib
import weakref

import numpy as np

from ..featurizer import Spec
from ..featurizer.arrays import Float32Array, Float64Array, Int64Array
from ..featurizer.errors import InputError, StoreError, VersionConflict, quote
from . import rows
from .backends.base import Server
from .base import Store
from .cache import Cache
from .checks import refuse_future
from .document import read_document, require_same, write_document
from .forgetting import Renewals, sweep
from .keeper import Keeper
from .layout import DIM, KEY_BYTES, NEVER, SIZE, TTL, Layout
from .ledger import ROWS, WAITING, Ledger
from .modes.base import Ids
from .modes.router import Group, Router
from .optimizers import OPTIMIZERS
from .plan import Plan
from .records import STAMP, Records
from .results import Applied, Blob, RegionStats, Stats, Update
from .shard import Change, Shard
from .view import View


class LocalStore(Store):
    def __init__(self, server: Server, spec: Spec, cache_bytes: int) -> None:
        self.spec = spec
        optimizer = spec.optimizer.build(OPTIMIZERS, "optimizer")
        self._router = Router(spec, optimizer)
        self._layout = layout = Layout(spec, optimizer, self._router.regions)
        backend = server.open(spec.name, write_document(spec))
        cache = Cache(backend, layout, cache_bytes, lambda stored: require_same(spec, read_document(stored)))
        self._open_shard = shard = Shard(backend, layout, cache, event_time=spec.time is not None)
        self._renewals = Renewals(shard)
        self._keeper = Keeper(shard, self._renewals)
        self._close = weakref.finalize(self, _close, self._keeper, server)

    def close(self) -> None:
        self._close()

    @property
    def _shard(self) -> Shard:
        if not self._close.alive:
            raise StoreError("This store is closed.")
        return self._open_shard

    def _route(self, fids: Int64Array, codes: Int64Array | None) -> list[Group]:
        """A remembered code decides which rows a FID reads, so the pages that hold codes are read first."""
        groups = self._router.route(Ids(fids, codes))
        if not (coded := [group for group in groups if group.mode.coded]):
            return groups
        plan = Plan(self._layout, coded, distinct=False, first_only=True)
        with self._shard.locked():
            view = self._shard.view(plan.keys)
            return [group for group in groups if not group.mode.coded] + plan.remembered(
                view, view.locate(self._layout)[0]
            )

    def _lookup(
        self, fids: Int64Array, codes: Int64Array | None, counts: bool
    ) -> tuple[Float32Array, Float32Array | None]:
        plan, shard = Plan(self._layout, self._route(fids, codes), distinct=False), self._shard
        with shard.locked() as cache:
            view = shard.view(plan.keys)
            offsets, due = view.locate(self._layout)
            vectors = plan.vectors(view, offsets, len(fids))
            tallies = plan.counts(view, offsets, cache.ledger, len(fids)) if counts else None
            urgent = len(due) > 0 and self._renewals.urgent(due, view.now)
        if len(due):
            self._renewals.add(due, view.now, urgent)
        return vectors, tallies

    def _update(self, update: Update) -> Applied:
        plan = Plan(self._layout, self._route(update.fids, update.codes), distinct=True)

        def change(view: View, ledger: Ledger) -> tuple[Records, Ledger] | None:
            if update.mark is not None and ledger.has_passed(update.mark):
                return None
            return plan.step(view, update, ledger._replace(mark=update.mark or ledger.mark))

        return self._write(len(update.fids), plan.keys, change, update.request_id, update.times)

    def _erase(self, fids: Int64Array) -> int:
        groups, erased = self._router.route(Ids(fids)), 0
        for group in groups:
            if not group.mode.erasable:
                raise self._router.refusal(group, "erase")
        plan = Plan(self._layout, groups, distinct=True, first_only=True)

        def change(view: View, ledger: Ledger) -> tuple[Records, Ledger] | None:
            nonlocal erased
            records, erased = plan.erase(view)
            return (records, ledger) if len(records.keys) else None

        self._shard.commit(plan.keys, change)
        return erased

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        for group in self._router.route(Ids(fids)):
            if group.mode.budgeted:
                raise self._router.refusal(group, "assign")
        dims = self._layout.column(fids, DIM)
        if len(fids) and vectors.shape[1] != self.spec.width and (dims != vectors.shape[1]).any():
            raise InputError(f"The vectors should have {dims.max()} numbers each; they have {vectors.shape[1]}.")
        keys, from_end = np.unique(fids[::-1], return_index=True)

        def change(view: View, ledger: Ledger) -> tuple[Records, Ledger]:
            if view.now == 0 and times is None and (self._layout.column(keys, TTL) < NEVER).any():
                raise InputError(
                    "No update has set the event clock, so the first would expire these rows. Give a time."
                )
            return rows.overwrite(self._layout, view, vectors[len(fids) - 1 - from_end]), ledger

        return self._write(len(fids), keys, change, request_id, times)

    def _write(
        self, fids: int, keys: Int64Array, change: Change, request_id: str, times: Float64Array | None
    ) -> Applied:
        moment = self._event_time(times)

        def change_on_time(view: View, ledger: Ledger) -> tuple[Records, Ledger] | None:
            if moment > ledger.clock:
                view, ledger = view._replace(now=moment), ledger._replace(clock=moment)
            return change(view, ledger)

        commit = self._shard.commit(keys, change_on_time, request_id=request_id, grows=True)
        self._keeper.notice_write()
        created = max(commit.after.total(ROWS) - commit.before.total(ROWS), 0)
        return Applied(request_id, not commit.written, fids if commit.written else 0, created)

    def _get_blob(self, name: str, unless_tag: str) -> Blob | None:
        return self._shard.backend.get_blob(name, unless_tag)

    def _put_blob(self, name: str, data: bytes, replaces: int | None) -> int:
        tag = hashlib.sha256(data).hexdigest()[:32]
        if version := self._shard.backend.put_blob(name, tag, data, replaces):
            return version
        newest = self._get_blob(name, tag)
        if newest and newest.tag == tag and newest.version - 1 == replaces:  # our own write, whose reply was lost
            return newest.version
        raise VersionConflict(f"{quote(name)} is at version {newest.version if newest else 0}, not {replaces}.")

    def _event_time(self, times: Float64Array | None) -> int:
        """Return the median in milliseconds; the lower one, so that one stray time among two does not count."""
        if times is None:
            return 0
        refuse_future(times, self._shard.cache.wall_time() / 1000)
        return round(float(np.sort(times)[(len(times) - 1) // 2]) * 1000)

    def stats(self) -> Stats:
        ledger = self._shard.ledger()
        census = ledger.census
        row_bytes, waiting_bytes = KEY_BYTES + 4 * self._layout.table[:, SIZE], KEY_BYTES + 4 * STAMP
        sizes = (census[:, ROWS] * row_bytes + census[:, WAITING] * waiting_bytes).tolist()
        regions = [
            RegionStats(list(region.slots), stored, waiting, size)
            for region, (stored, waiting, _), size in zip(self._layout.regions, census.tolist(), sizes, strict=True)
        ]
        now = self._shard.now() / 1000
        return Stats(ledger.total(ROWS), ledger.total(WAITING), sum(sizes), now, ledger.mark, regions)

    def sweep(self) -> int:
        self._renewals.flush()
        erased = sum(sweep(self._shard))
        self.compact()
        return erased

    def compact(self) -> None:
        """Fold the whole log into the rows now, which leaves the backend at its smallest."""
        self._shard.fold(keep_bytes=0)


def _close(keeper: Keeper, server: Server) -> None:
    keeper.stop()
    server.close()
