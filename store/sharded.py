"""The store that computes in this process, over the shards of any backend."""

import time
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int64Array
from ..common.errors import FidstoreError, InputError, StoreError
from ..featurizer import Spec
from ..featurizer.fids.hashing import HASH_BITS
from ..featurizer.inference.fitting import with_edges_of
from .backends.base import Backend, Server
from .base import Store
from .blobs import Blobs
from .compute.explain import explain
from .impressions import ImpressionLog
from .maintenance.thread import Maintenance
from .modes.base import CodedFids
from .rows import vectors as row_vectors
from .rows.layout import NEVER
from .rows.stored import StoredRows
from .schema.document import complete, differences
from .schema.schema import Schema
from .shard.activity import Activity, not_traffic
from .shard.cache import Cache, SchemaChanged
from .shard.commit import Committer
from .shard.compaction import Compactor
from .shard.metadata import Metadata, combine, labelled_so_far
from .shard.planner import Planner
from .shard.scan import scan_records
from .shard.snapshot import Snapshot
from .shard.stats import live_totals, region_stats
from .shard.write import ChangeMetadata, ChangeSpec, Write
from .table.deduplicate import deduplicate
from .types import Applied, Blob, BlobFlags, Explanation, Lookup, Stats, Update
from .validation import refuse_future
from .writes import Assign, Erase, OptimizerStep


class ShardedStore(Store):
    """Owns the server, the cache and the maintenance threads. `max_staleness` is in seconds; None is exact."""

    def __init__(self, server: Server, backend: Backend, cache_bytes: int, max_staleness: float | None = None) -> None:
        self.shards = backend.shards
        self.in_process = backend.in_process
        self.location = server.location
        self.blobs = Blobs(backend)
        self._server = server
        self._backend = backend
        self._staleness_ns = round((max_staleness or 0) * 1e9)
        self._cache = Cache(backend, cache_bytes)
        self._planner = Planner(self._cache)
        self._compactor = Compactor(backend, self._cache)
        self._committer = Committer(backend, self._cache, self._compactor)
        self._maintenance = Maintenance(backend, self._cache, self._committer, self._compactor, max_staleness)
        self._activity = Activity()
        self._impressions = server.impressions(self.spec.name)
        self._close = weakref.finalize(self, _close, self._maintenance, server)

    def close(self) -> None:
        self._close()

    def drop(self) -> None:
        """Delete the namespace, which no other process may have open, and close."""
        try:
            self._maintenance.stop()
            self._server.drop(self.spec.name)
        finally:
            self._close.detach()
            self._server.close()

    def replace(self, generation: int) -> None:
        """Take the state of the replacement that has been filled beside this namespace."""
        self._server.replace(self.spec.name, self.shards, generation)

    def _require_open(self) -> None:
        if not self._close.alive:
            raise StoreError("This store is closed.")

    @property
    def schema(self) -> Schema:
        return self._cache.schema

    @property
    def spec(self) -> Spec:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._cache.schema.spec

    @property
    def generation(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._cache.generation

    def refresh_spec(self) -> Spec:
        self._require_open()
        return self._cache.refresh_schema().spec

    @property
    def impression_log(self) -> ImpressionLog:
        self._require_open()
        return ImpressionLog(self._impressions, lambda: self.spec, self.refresh_spec)

    def shards_of(self, fids: Int64Array) -> Int64Array:
        """Return the shard that has all the records of each FID."""
        try:
            return self.schema.router.shards_of_fids(fids, self.shards)
        except InputError:  # its slot may have just been added
            return self._cache.refresh_schema().router.shards_of_fids(fids, self.shards)

    def maintain_only(self, shards: Sequence[int]) -> None:
        """Follow, compact and sweep only these shards, as a rank that owns them does. Calls to others still work."""
        if list(shards) != list(self._maintenance.shards):
            self._maintenance.shards = shards
            self._cache.clear()

    def _peek(self, fids: Int64Array, codes: Int64Array | None, dim: int, counts: bool, asked_at: int | None) -> Lookup:
        return self._read(fids, codes, dim, counts, asked_at, renews=False)

    def _read(
        self,
        fids: Int64Array,
        codes: Int64Array | None,
        dim: int,
        counts: bool,
        asked_at: int | None,
        renews: bool = True,
    ) -> Lookup:
        self._require_open()
        fresh_since = (asked_at or time.monotonic_ns()) - self._staleness_ns
        while True:
            with suppress(SchemaChanged):
                schema = self.schema
                plan = self._planner.plan(schema, CodedFids(fids, codes), fresh_since)
                with self._cache.read(schema, plan.keys, plan.partition.shards or [0], fresh_since) as (stored, logs):
                    logs[0].metadata.require_imported()
                    offsets, due = stored.locate(schema.layout)
                    vectors = plan.vectors(stored, offsets, dim)
                    found_counts = None
                    if counts:
                        found_counts = plan.counts(stored, offsets, labelled_so_far([log.metadata for log in logs]))
                    self._activity.count("read", len(offsets))
                    self._activity.count("unknown", int(np.count_nonzero(offsets < 0)))
                    renew = self._maintenance.renewals.note(schema, stored, due) if renews and len(due) else None
                return Lookup(vectors, found_counts, renew)

    @not_traffic()
    def _explain(self, fids: Int64Array) -> Explanation:
        self._require_open()
        fresh_since = time.monotonic_ns()
        while True:
            with suppress(SchemaChanged):
                schema = self.schema
                plan = self._planner.plan(schema, CodedFids(fids), fresh_since)
                (group,) = plan.groups
                with self._cache.read(schema, plan.keys, plan.partition.shards, fresh_since) as (stored, logs):
                    offsets, _ = stored.locate(schema.layout)
                    vectors = plan.vectors(stored, offsets, schema.layout.width)
                    counts = plan.counts(stored, offsets, labelled_so_far([log.metadata for log in logs]))
                    own = stored.with_keys(deduplicate(group.schemes[0].keys(group.ids)).keys)
                    return explain(schema, group, own, own.records(), vectors, counts)

    def commit(self, write: Write) -> None:
        self._require_open()
        self._committer.commit(write)
        self._maintenance.notice_write()

    def _update(self, update: Update) -> Applied:
        step = self._optimizer_step(update)
        self.commit(step)
        return _applied(step, update.request_id, len(update.fids))

    def dry_run(self, update: Update) -> FidstoreError | None:
        """Compute an update and write nothing. Return the error that it would have met, if any."""
        step = self._optimizer_step(update)
        step.is_dry_run = True
        step.shared_size = None
        self._committer.commit_all([step])
        return step.error

    def _update_all(self, updates: Sequence[Update]) -> list[Applied | FidstoreError]:
        if len(updates) <= 1:
            return super()._update_all(updates)
        self._require_open()
        results: dict[int, Applied | FidstoreError] = {}
        steps: dict[int, OptimizerStep] = {}
        for index, update in enumerate(updates):
            try:
                steps[index] = self._optimizer_step(update)
            except InputError as error:
                results[index] = error
        self._committer.commit_all(list(steps.values()))
        self._maintenance.notice_write()
        for index, step in steps.items():
            results[index] = step.error or _applied(step, updates[index].request_id, len(updates[index].fids))
        return [results[index] for index in range(len(updates))]

    def _optimizer_step(self, update: Update) -> OptimizerStep:
        shards = range(self.shards) if update.shards is None else update.shards
        return OptimizerStep(self._planner, update, self.event_time(update.times), shards)

    def _assign(self, fids: Int64Array, vectors: Float32Array, request_id: str, times: Float64Array | None) -> Applied:
        assign = Assign(self._planner, fids, vectors, request_id, self.event_time(times), range(self.shards))
        self.commit(assign)
        return _applied(assign, request_id, len(fids))

    def _erase(self, fids: Int64Array) -> int:
        # The log comes first: a learner that commits after the rows are gone then learns of the erasure.
        self._require_open()
        Erase(self._planner, fids).route(
            self._cache.refresh_schema(), self.shards, 0
        )  # it refuses what cannot be erased
        self.impression_log.erase(fids)
        return self.erase_rows(fids)

    def erase_rows(self, fids: Int64Array) -> int:
        """Do the part of `erase` that leaves the impression log alone."""
        erase = Erase(self._planner, fids)
        try:
            self.commit(erase)
        finally:
            if not self.in_process:
                self._maintenance.purger.request(erase.done)
        return erase.known

    def event_time(self, times: Float64Array | None) -> int:
        """Return an update's time in milliseconds, or 0. It is the lower median, so one stray time does not count."""
        if times is None:
            return 0
        refuse_future(times, self._cache.wall_time() / 1000)
        return round(float(np.sort(times)[(len(times) - 1) // 2]) * 1000)

    def _get_blob(self, name: str, unless_tag: str) -> Blob | None:
        self._require_open()
        return self.blobs.get(name, unless_tag)

    def _put_blob(self, name: str, data: bytes, replaces: int | None, guarded: bool, exported: bool) -> int:
        self._require_open()
        flags = BlobFlags.GUARDED if guarded else BlobFlags.PLAIN
        if not exported:
            flags |= BlobFlags.NOT_EXPORTED
        return self.blobs.put(name, data, flags, replaces)

    def shard_metadata(self) -> list[Metadata]:
        """Return each shard's metadata as it is now, without following any log."""
        self._require_open()
        return self._cache.read_metadata()

    def stats(self) -> Stats:
        return self.live_stats(scan_limit=0)

    def live_stats(self, scan_limit: int | None = None) -> Stats:
        shards = self.shard_metadata()
        shards[0].require_imported()
        whole, partial_mark = combine(shards)
        layout = self.schema.layout
        whole = whole.fitted_to(layout)  # another thread may have met a new spec since
        now = self._cache.wall_time() if self.spec.time is None else whole.clock
        totals = whole.totals
        can_forget = layout.shortest_ttl < NEVER or bool(layout.history)
        if can_forget and whole.records and (scan_limit is None or whole.records <= scan_limit):
            totals = live_totals(layout, totals, scan_records(self._backend, self._cache, range(self.shards)), now)
        regions = region_stats(layout, totals)
        return Stats(
            rows=sum(region.rows for region in regions),
            waiting=sum(region.waiting for region in regions),
            bytes=sum(region.bytes for region in regions),
            clock=now / 1000,
            mark=whole.mark,
            partial_mark=partial_mark,
            fence=whole.fence,
            regions=regions,
        )

    def activity(self) -> Counter[str]:
        """Return what this process has done since it opened the store."""
        return self._activity.copy() + self._cache.activity.copy() + self._committer.activity.copy()

    def sweep(self) -> int:
        self._require_open()
        self._maintenance.renewals.flush()
        erased = sum(self._maintenance.sweeper.sweep(range(self.shards)))
        self.compact()
        return erased

    def compact(self) -> None:
        """Compact the whole log now, which leaves the backend at its smallest."""
        self._require_open()
        for shard in range(self.shards):
            self._compactor.compact(shard, keep_entries=False)

    def scan(self) -> Iterator[tuple[Int64Array, Float32Array]]:
        self._require_open()
        for page in scan_records(self._backend, self._cache, range(self.shards)):
            layout = self.schema.layout
            stored = StoredRows.of(page, self._cache.now(self._cache.logs))
            offsets, _ = stored.locate(layout)
            live = np.flatnonzero((offsets >= 0) & np.isin(page.keys >> HASH_BITS, self.schema.router.full_slot_ids))
            if len(live):
                yield page.keys[live], row_vectors.read(layout, stored.part(live), offsets[live], layout.width, 0.0)

    def snapshot(self) -> Snapshot:
        self._require_open()
        self._maintenance.renewals.flush()
        return Snapshot(self._backend, self._cache)

    def apply(self, spec: Spec) -> list[str]:
        old = self.refresh_spec()
        new = complete(with_edges_of(spec, old))
        self._maintenance.renewals.flush()
        changes = differences(old.to_dict(), new.to_dict())
        self.commit(ChangeSpec(new))
        # This takes the new document to the other shards, where running processes meet it, and makes a sweep due.
        self.commit(ChangeMetadata(range(self.shards), lambda shard, metadata, now: metadata._replace(swept=0)))
        if new.join_window is not None:
            self.impression_log.poll()  # which gives the log its new window
        return list(map(str, changes))


def _applied(write: Write, request_id: str, fids: int) -> Applied:
    return Applied(request_id, not write.written, fids if write.written else 0, max(write.more_rows, 0))


def _close(maintenance: Maintenance, server: Server) -> None:
    maintenance.stop()
    server.close()
