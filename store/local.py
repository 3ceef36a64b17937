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
from .counts import add_counts, read_counts
from .document import read_document, require_same, write_document
from .forgetting import Renewals, sweep
from .keeper import Keeper
from .layout import DIM, KEY_BYTES, NEVER, SIZE, TTL, Layout
from .ledger import ROWS, WAITING, Ledger
from .modes.router import Router
from .optimizers import OPTIMIZERS
from .records import STAMP, Records
from .results import Applied, Blob, RegionStats, Stats, Update
from .shard import Change, Shard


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

    def _lookup(self, fids: Int64Array, counts: bool) -> tuple[Float32Array, Float32Array | None]:
        route, shard = self._router.route(fids), self._shard
        with shard.locked() as cache:
            view = shard.view(route.keys)
            found, due = rows.read(self._layout, view)
            tallies = route.first(read_counts(self._layout, view, cache.ledger)) if counts else None
            urgent = len(due) > 0 and self._renewals.urgent(due, view.now)
        if len(due):
            self._renewals.add(due, view.now, urgent)
        return route.vectors(found), tallies

    def _update(self, update: Update) -> Applied:
        route, layout = self._router.route(update.fids), self._layout
        merged = rows.merge(route.keys)

        def change(view: rows.View, ledger: Ledger) -> tuple[Records, Ledger] | None:
            if update.mark is not None and ledger.has_passed(update.mark):
                return None

            def read(part: slice) -> Float32Array:
                return rows.read(layout, view._replace(keys=route.keys[part], refs=view.refs[merged.places[part]]))[0]

            records = rows.step(layout, view, merged, route.gradients(update.gradients, read))
            if update.labels is not None and layout.counted:
                weights = np.ones_like(update.labels) if update.weights is None else update.weights
                ledger = add_counts(layout, records, merged, route.spread(update.labels), route.spread(weights), ledger)
            return records, ledger._replace(mark=update.mark or ledger.mark)

        return self._write(len(update.fids), merged.keys, change, update.request_id, update.times)

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        self._router.require_private(fids, "assigned")
        dims = self._layout.column(fids, DIM)
        if len(fids) and vectors.shape[1] != self.spec.width and (dims != vectors.shape[1]).any():
            raise InputError(f"The vectors should have {dims.max()} numbers each; they have {vectors.shape[1]}.")
        keys, from_end = np.unique(fids[::-1], return_index=True)

        def change(view: rows.View, ledger: Ledger) -> tuple[Records, Ledger]:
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

        def change_on_time(view: rows.View, ledger: Ledger) -> tuple[Records, Ledger] | None:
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
