"""A store whose arithmetic runs in this process, over any backend."""

import datetime
import weakref

import numpy as np

from ..featurizer import Spec
from ..featurizer.arrays import Float32Array, Float64Array, Int64Array
from ..featurizer.errors import InputError, StoreError
from . import rows
from .backends.base import Server
from .base import Applied, RegionStats, Stats, Store
from .cache import Cache
from .document import read_document, require_same, write_document
from .forgetting import Renewals, sweep
from .keeper import Keeper
from .layout import KEY_BYTES, SIZE, Layout
from .ledger import ROWS, WAITING, Ledger
from .modes.router import Router
from .optimizers import OPTIMIZERS
from .records import STAMP, Records
from .shard import Shard

CLOCK_SKEW_SECONDS = 300  # how far ahead of the store's wall clock an event time may be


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

    def _lookup(self, fids: Int64Array) -> Float32Array:
        route, shard = self._router.route(fids), self._shard
        with shard.locked():
            view = shard.view(route.keys)
            found, due = rows.read(self._layout, view)
            urgent = len(due) > 0 and self._renewals.urgent(due, view.now)
        if len(due):
            self._renewals.add(due, view.now, urgent)
        return route.vectors(found)

    def _update(
        self,
        fids: Int64Array,
        gradients: Float32Array,
        request_id: str,
        labels: Float32Array | None,
        times: Float64Array | None,
    ) -> Applied:
        route, shard = self._router.route(fids), self._shard
        merged, moment = rows.merge(route.keys), self._event_time(times)

        def change(view: rows.View, ledger: Ledger) -> tuple[Records, Ledger]:
            if moment > ledger.clock:
                view, ledger = view._replace(now=moment), ledger._replace(clock=moment)

            def read(part: slice) -> Float32Array:
                return rows.read(
                    self._layout, view._replace(keys=route.keys[part], refs=view.refs[merged.places[part]])
                )[0]

            return rows.step(self._layout, view, merged, route.gradients(gradients, read)), ledger

        commit = shard.commit(merged.keys, change, request_id=request_id, grows=True)
        self._keeper.notice_write()
        created = max(commit.after.total(ROWS) - commit.before.total(ROWS), 0)
        return Applied(request_id, commit.repeated, 0 if commit.repeated else len(fids), created)

    def _event_time(self, times: Float64Array | None) -> int:
        """Return the median in milliseconds; the lower one, so that one stray time among two does not count."""
        if times is None:
            return 0
        if (latest := float(times.max())) > self._shard.cache.wall_time() / 1000 + CLOCK_SKEW_SECONDS:
            shown = datetime.datetime.fromtimestamp(min(latest, 2.5e11), datetime.UTC).isoformat(" ", "seconds")
            raise InputError(
                f"The time {shown} is in the future. Nothing was changed. A time without a zone is in UTC."
            )
        return round(float(np.sort(times)[(len(times) - 1) // 2]) * 1000)

    def stats(self) -> Stats:
        census = self._shard.ledger().census
        sizes = census[:, ROWS] * (KEY_BYTES + 4 * self._layout.table[:, SIZE]) + census[:, WAITING] * (
            KEY_BYTES + 4 * STAMP
        )
        regions = [
            RegionStats(list(region.slots), *counts, size)
            for region, counts, size in zip(self._layout.regions, census.tolist(), sizes.tolist(), strict=True)
        ]
        stored, waiting = census.sum(axis=0).tolist()
        return Stats(stored, waiting, int(sizes.sum()), self._shard.now() / 1000, regions)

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
