"""A store whose arithmetic runs in this process, over the shards of any backend."""

import hashlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int64Array
from ..common.errors import StoreError, VersionConflict, quote
from ..featurizer import Spec
from ..featurizer.inference.fitting import with_edges_of
from .backends.base import Server
from .base import Store
from .engine import Engine, with_newest_schema
from .maintenance.forgetting import sweep
from .maintenance.thread import Keeper
from .modes.base import Ids
from .rows.counts import tally
from .rows.layout import SIZE, stored_bytes
from .schema.document import Document, complete, differences
from .schema.schema import Schema
from .shard.cache import Activity, Cache
from .shard.metadata import EXPIRED, ROWS, WAITING, Ledger
from .shard.scan import scan_vectors
from .shard.shard import Commit, Shard
from .table.records import STAMP
from .types import Applied, Blob, Explanation, Lookup, RegionStats, Stats, Update
from .validation import refuse_future


class ShardedStore(Store):
    """The first shard keeps the blobs. It is the last to take a new spec, so what its spec says, all can do."""

    def __init__(self, server: Server, document: Document, cache_bytes: int) -> None:
        schema = Schema(document.pack())
        backends = server.open(document.spec.name, schema.packed)
        self._engines = [Engine(Shard(each, Cache(each, schema, cache_bytes // len(backends)))) for each in backends]
        self._server, self._keeper, self.in_process = server, Keeper(self._engines), backends[0].in_process
        self._close = weakref.finalize(self, _close, self._keeper, server)

    def close(self) -> None:
        self._close()

    def drop(self) -> None:
        """Delete the namespace, which no other process may have open, and close."""
        try:
            self._keeper.stop()
            self._server.drop(self.spec.name)
        finally:
            self._close.detach()
            self._server.close()

    @property
    def engines(self) -> list[Engine]:
        if not self._close.alive:
            raise StoreError("This store is closed.")
        return self._engines

    @property
    def shard(self) -> Shard:
        return self.engines[0].shard

    @property
    def spec(self) -> Spec:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._engines[0].shard.schema.spec

    @with_newest_schema
    def _deal(self, fids: Int64Array, everywhere: bool = False) -> list[tuple[Engine, Any]]:
        """Return the engines that have FIDs, or all, each with the places of its own."""
        if len(engines := self.engines) == 1 or not (len(fids) or everywhere):
            return [(engines[0], slice(None))]
        homes = self.shard.schema.router.shards_of_fids(fids, len(engines))
        places = np.split(np.argsort(homes, kind="stable"), np.cumsum(np.bincount(homes, minlength=len(engines)))[:-1])
        return [(engine, own) for engine, own in zip(engines, places, strict=True) if everywhere or len(own)]

    def refresh_spec(self) -> Spec:
        self.shard.ledger()
        return self.spec

    def _read(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        renewals: list[Callable[[], None]] = []

        def renew() -> None:
            for each in renewals:
                each()

        return Lookup(*self._lookup(fids, codes, dim, counts, asked_at, renewals), renew if renewals else None)

    def _lookup(
        self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None, renewals: list
    ) -> tuple[Float32Array, Float32Array | None]:
        dealt = self._deal(fids)
        found = [engine.lookup(Ids(fids, codes).part(own), dim, counts, asked_at, renewals) for engine, own in dealt]
        if len(found) == 1:
            return found[0]
        back = np.empty_like(fids)
        back[np.concatenate([own for _, own in dealt])] = np.arange(len(fids))
        vectors, tallies = zip(*found, strict=True)
        return np.concatenate(vectors).take(back, 0), np.concatenate(tallies).take(back, 0) if counts else None

    @with_newest_schema
    def _update(self, update: Update) -> Applied:
        layout, moment = self.shard.schema.layout, self._event_time(update.times)
        counted = tally(layout, update) if update.labels is not None and layout.counted else None
        # Each shard has its own copy of the clock, the mark and the counts' positions.
        dealt = self._deal(update.fids, everywhere=bool(moment or update.mark or counted or update.fence))

        def write(engine: Engine, own: Any, dry_run: bool) -> Commit:
            return engine.update(update.part(own), counted and counted.part(own), moment, dry_run)

        return self._applied(_on_each(dealt, write), update.request_id, len(update.fids))

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        moment = self._event_time(times)

        def write(engine: Engine, own: Any, dry_run: bool) -> Commit:
            return engine.assign(fids[own], vectors[own], request_id, moment, dry_run)

        return self._applied(_on_each(self._deal(fids, everywhere=moment > 0), write), request_id, len(fids))

    def _erase(self, fids: Int64Array) -> int:
        return sum(_on_each(self._deal(fids), lambda engine, own, dry_run: engine.erase(fids[own], dry_run)))

    def _explain(self, fids: Int64Array) -> Explanation:
        return self._deal(fids)[0][0].explain(int(fids[0]))

    def _applied(self, commits: list[Commit], request_id: str, fids: int) -> Applied:
        self._keeper.notice_write()
        written = any(commit.written for commit in commits)
        created = sum(commit.after.rows - commit.before.rows for commit in commits)
        return Applied(request_id, not written, fids if written else 0, max(created, 0))

    def _event_time(self, times: Float64Array | None) -> int:
        """Return the median in milliseconds; the lower one, so that one stray time among two does not count."""
        if times is None:
            return 0
        refuse_future(times, self.shard.cache.wall_time() / 1000)
        return round(float(np.sort(times)[(len(times) - 1) // 2]) * 1000)

    def _get_blob(self, name: str, unless_tag: str) -> Blob | None:
        return self.shard.backend.get_blob(name, unless_tag)

    def _put_blob(
        self,
        name: str,
        data: bytes,
        replaces: int | None,
        guarded: bool = False,
        exported: bool = True,
        at_least: int = 0,
    ) -> int:
        tag = hashlib.sha256(data).hexdigest()[:32]
        if version := self.shard.backend.put_blob(name, Blob(at_least, tag, data), replaces):
            return version
        newest = self._get_blob(name, tag)
        if newest and newest.tag == tag and newest.version - 1 == replaces:  # our own write, whose reply was lost
            return newest.version
        raise VersionConflict(f"{quote(name)} is at version {newest.version if newest else 0}, not {replaces}.")

    def stats(self) -> Stats:
        ledgers = [engine.shard.ledger() for engine in self.engines]
        layout = self.shard.schema.layout
        ledger = Ledger.combine(ledgers, layout)
        census, regions = ledger.census.tolist(), []
        for region, counts, size in zip(layout.regions, census, layout.table[:, SIZE].tolist(), strict=True):
            held = counts[ROWS] * stored_bytes(size) + counts[WAITING] * stored_bytes(STAMP)
            regions.append(RegionStats(list(region.slots), counts[ROWS], counts[WAITING], counts[EXPIRED], held))
        partial = ledgers[0].mark if ledgers[0].mark != ledger.mark else None
        held, now = sum(region.bytes for region in regions), self.shard.now() / 1000
        return Stats(
            ledger.rows,
            ledger.total(WAITING),
            held,
            now,
            ledger.mark,
            partial,
            max(each.fence for each in ledgers),
            regions,
        )

    def activity(self) -> Activity:
        """Return what this process has done since it opened the store."""
        return sum((engine.shard.cache.activity.copy() for engine in self._engines), Activity())

    def sweep(self) -> int:
        erased = 0
        for engine in self.engines:
            engine.renewals.flush()
            erased += sum(sweep(engine.shard, len(self.engines)))
        self.compact()
        return erased

    def compact(self) -> None:
        """Fold the whole log into the rows now, which leaves the backend at its smallest."""
        for engine in self.engines:
            engine.shard.fold(keep_bytes=0)

    def scan(self) -> Iterator[tuple[Int64Array, Float32Array]]:
        for engine in self.engines:
            yield from scan_vectors(engine.shard)

    def apply(self, spec: Spec) -> list[str]:
        self.shard.ledger()
        old = self.spec
        new = complete(with_edges_of(spec, old))
        for engine in reversed(self.engines):
            engine.apply(new)
        return list(map(str, differences(old.to_dict(), new.to_dict())))


def _on_each(dealt: list[tuple[Engine, Any]], write: Callable[[Engine, Any, bool], Any]) -> list[Any]:
    """Try the later shards before the first is written, so that a bad write changes none."""
    for engine, own in dealt[1:]:
        write(engine, own, True)
    return [write(engine, own, False) for engine, own in dealt]


def _close(keeper: Keeper, server: Server) -> None:
    keeper.stop()
    server.close()
