"""The cache: one hash table that is an exact copy of part of a namespace, whatever the number of shards.

One round trip fetches the rows that the table lacks, and after them each shard's head and new log entries. Entries
override fetched rows, so the table is exact as of those heads. The rows of entries that are not yet compacted are
pinned in the table, because the backend's own copies of them are older. If a log no longer continues from where the
cache stopped, as after a failover or a long pause, the whole table is dropped.

There are two locks. A thread holds `_refresh_lock` while it talks to the backend, and `_table_lock` while it reads or
changes the table. Changes need both, in that order. So a call that the cache can answer as it is never waits for the
backend, and the rows that a thread has fetched cannot be evicted before it has used them.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...common.arrays import Int64Array
from ...common.errors import StoreUnavailable
from ..backends.base import FETCH_ROWS, NOWHERE, Append, Backend, ReadReply, ReadRequest, digest
from ..compute.in_place import InPlaceStep
from ..compute.partition import Partition
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.probing import MISSING
from ..table.records import NO_KEYS, Records
from ..table.table import Table
from .activity import Activity
from .log import FollowedLog
from .metadata import Metadata

ANY_TIME = -1
"""As `fresh_since`: take whatever is cached. A writer may, since its append fails if the head has moved."""


class SchemaChanged(Exception):
    """A call was planned by a spec that has since been changed. It must be planned again."""


class Cached(NamedTuple):
    """Some records, and the logs of their shards. It holds only while `Cache.read` does."""

    stored: StoredRows
    logs: list[FollowedLog]


class Cache:
    """Owns the table, the place of each log, and the newest `schema`. `limit` is in bytes, beyond the pinned rows."""

    def __init__(self, backend: Backend, limit: int) -> None:
        self._backend = backend
        self.limit = limit
        self._refresh_lock = threading.Lock()
        self._table_lock = threading.Lock()
        self._table = Table(complete=backend.in_process)
        self._clock_offset = 0
        self._last_loaded = NO_KEYS
        self._outage_at = 0.0
        self._outage = ""
        self.activity = Activity()
        self.generation = 0
        self.replayed_at = 0.0  # when it last applied entries that it had read from a log
        self.schema = Schema(backend.document())
        self.digest = digest(self.schema.packed)
        self.logs = self._new_logs()

    def __len__(self) -> int:
        return len(self._table)

    def wall_time(self) -> int:
        """Return milliseconds by the backend's clock, so that processes on different machines agree."""
        return time.time_ns() // 10**6 + self._clock_offset

    def now(self, logs: Sequence[FollowedLog]) -> int:
        """Return the time that ttls go by: the event clock of these shards, or the wall clock."""
        if self.schema.spec.time is None:
            return self.wall_time()
        return max(log.metadata.clock for log in logs)

    @contextmanager
    def read(self, schema: Schema, keys: Int64Array, shards: Sequence[int], fresh_since: int) -> Iterator[Cached]:
        """Give the records of distinct keys, with every commit from before `fresh_since` (by `time.monotonic_ns`).

        `shards` are those of the keys, and `schema` is the one that gave them. The table is locked in the block.
        """
        self.activity.count("looked_up", len(keys))
        with self._table_lock:
            if not self._stale(shards, fresh_since) and not len(self._missing(keys)):
                yield self._cached(schema, keys, shards, count_use=True)
                return
        with self._refreshing():
            self._load(keys, shards, fresh_since)
            with self._table_lock:  # `_missing` has already counted these uses, unless it was skipped
                yield self._cached(schema, keys, shards, count_use=self._has_every_record())

    def _cached(self, schema: Schema, keys: Int64Array, shards: Sequence[int], count_use: bool) -> Cached:
        if schema is not self.schema:
            raise SchemaChanged
        logs = [self.logs[shard] for shard in shards]
        refs = self._table.find(keys, count_use)
        return Cached(StoredRows(keys, refs, self._table.arena, self.now(logs)), logs)

    @contextmanager
    def table(self, shards: Sequence[int]) -> Iterator[Table]:
        """Catch up with these shards, and give the table to read from. It and `logs` stay as they are in the block."""
        began = time.monotonic_ns()
        with self._refreshing():
            self._load(NO_KEYS, shards, began)
            with self._table_lock:
                yield self._table

    def refresh(self, shards: Sequence[int], fresh_since: int | None = None) -> None:
        """Catch up with those of these shards that have not been read since that time, or with all of them."""
        fresh_since = time.monotonic_ns() if fresh_since is None else fresh_since
        if self._stale(shards, fresh_since):
            with self._refreshing():
                self._load(NO_KEYS, shards, fresh_since)
                self._trim()

    def refresh_schema(self) -> Schema:
        with self._refreshing():
            self._adopt_stored_document()
        return self.schema

    def read_metadata(self) -> list[Metadata]:
        """Return every shard's metadata as it is now, without following any log."""
        with self._refreshing():
            packed, now = self._backend.metadata()
            self._clock_offset = now - time.time_ns() // 10**6
            self._adopt_stored_document()
            shards = [Metadata.parse(each, self.schema.layout) for each in packed]
            is_settled = not self._drop_if_replaced(shards)
        return shards if is_settled else self.read_metadata()

    def advance(
        self,
        appended: Sequence[tuple[Append, Metadata]],
        all_records: Records | None = None,
        in_place: InPlaceStep | None = None,
    ) -> None:
        """Apply entries that this process has appended. `all_records` are those of all of them, if they are at hand."""
        with self._refresh_lock, self._changing():
            # Another thread may have read an entry back from the log already.
            new = [each for each in appended if self.logs[each[0].shard].head == each[0].previous]
            in_one_piece = all_records is not None and len(new) == len(appended)
            for append, metadata in new:
                log = self.logs[append.shard]
                if append.document:
                    log.digest = digest(append.document)
                    if append.shard == 0:
                        self._adopt(Schema(append.document))
                if not in_one_piece:
                    self._table.write(append.records)
                if self._table.complete:
                    log.head = append.position
                else:
                    log.extend(append.position, append.records, entries=1)
                log.set_metadata(metadata.fitted_to(self.schema.layout))
            if in_place is not None:
                in_place.apply(self._table)
            if all_records is not None and in_one_piece:
                self._table.write(all_records)

    def clear(self) -> None:
        """Stop following every shard, until a call needs it again."""
        with self._refresh_lock, self._table_lock:
            self._drop()

    def shrink(self) -> None:
        with self._refresh_lock, self._changing():
            self._table.shrink()

    @contextmanager
    def _refreshing(self) -> Iterator[None]:
        """Threads that waited behind a call that timed out fail with it, and do not wait one time-out each."""
        arrived = time.monotonic()
        with self._refresh_lock:
            if self._outage_at > arrived:
                raise StoreUnavailable(self._outage)
            try:
                yield
            except StoreUnavailable as error:
                self._outage_at = time.monotonic()
                self._outage = str(error)
                raise

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A change that is cut off, as by Ctrl-C or damaged data, leaves nothing in the cache."""
        with self._table_lock:
            try:
                yield
            except BaseException:
                self._drop()
                raise

    def _new_logs(self) -> list[FollowedLog]:
        empty = Metadata.empty(self.schema.layout)
        return [FollowedLog(empty) for _ in range(self._backend.shards)]

    def _drop(self) -> None:
        if not self._table.complete:
            self._table.clear()
            self.logs = self._new_logs()

    def _stale(self, shards: Sequence[int], fresh_since: int) -> list[int]:
        if self._table.complete:  # only this process writes
            fresh_since = ANY_TIME
        return [shard for shard in shards if not self.logs[shard].is_fresh(fresh_since)]

    def _has_every_record(self) -> bool:
        """If so, a key that is not cached does not exist, and need not be asked for."""
        if self._table.complete:
            return True
        records = 0
        for log in self.logs:
            if not log.caught_up and log.head != NOWHERE:  # its metadata is older than its rows
                return False
            records += log.records
        return self._table.present == records

    def _missing(self, keys: Int64Array) -> Int64Array:
        if not len(keys) or self._has_every_record():
            return NO_KEYS
        return keys[self._table.find(keys) == MISSING]

    def _trim(self) -> None:
        if not self._table.complete:
            with self._changing():
                self._table.evict_to(self.limit)

    def _load(self, keys: Int64Array, shards: Sequence[int], fresh_since: int) -> None:
        """Read from the backend until the shards are fresh, and the table knows about every key."""
        if len(keys) and keys is not self._last_loaded:  # an update keeps what its lookup fetched
            self._trim()
            self._last_loaded = keys
        while True:
            stale = self._stale(shards, fresh_since)
            with self._table_lock:
                is_followed = all(self.logs[shard].head != NOWHERE for shard in stale)
                missing = self._missing(keys) if is_followed else NO_KEYS
            if not stale and not len(missing):
                return
            self.activity.count("fetched", len(missing))
            if len(missing) > FETCH_ROWS:
                missing = self._backend.arrange(missing)
            for start in range(0, max(len(missing), 1), FETCH_ROWS):
                page = missing[start : start + FETCH_ROWS]
                by_shard = Partition(self.schema.router, page, self._backend.shards).split_keys(page)
                if not self._fetch(dict.fromkeys(stale, NO_KEYS) | by_shard):
                    break
                stale = []

    def _fetch(self, keys_by_shard: dict[int, Int64Array]) -> bool:
        """Catch up with these shards and fetch their keys. Return False if the cache had to be dropped."""
        while keys_by_shard:
            began = time.monotonic_ns()
            reads = [ReadRequest(shard, self.logs[shard].head, keys) for shard, keys in keys_by_shard.items()]
            replies = self._backend.read(reads)
            self._clock_offset = replies[0].now - time.time_ns() // 10**6
            for read, reply in zip(reads, replies, strict=True):
                if reply.digest not in (self.digest, self.logs[read.shard].digest):
                    self._adopt_stored_document()
                    break
            with self._changing():
                for read, reply in zip(reads, replies, strict=True):
                    if not self._apply(read, reply, began):
                        self._drop()
                        return False
            if self._drop_if_replaced([self.logs[shard].metadata for shard in keys_by_shard]):
                return False
            keys_by_shard = {shard: keys for shard, keys in keys_by_shard.items() if not self.logs[shard].caught_up}
        return True

    def _apply(self, read: ReadRequest, reply: ReadReply, began: int) -> bool:
        """Take one shard's reply in. Return False if it does not follow on from what is cached."""
        log = self.logs[read.shard]
        layout = self.schema.layout
        if not reply.continues and log.head != NOWHERE:
            return False
        if reply.metadata is None and not log.caught_up:  # the log went back to the middle of a catch-up
            return False
        if reply.entries:
            records = layout.parse(bytearray().join(entry.records for entry in reply.entries))
            self._table.write(records)
            log.extend(reply.entries[-1].position, records, len(reply.entries))
            self.replayed_at = time.monotonic()
        elif log.head == NOWHERE and reply.compacted == reply.head.number:
            log.head = reply.head
        log.caught_up = log.head == reply.head
        if not log.caught_up:
            return True

        log.read_at = began
        log.digest = reply.digest
        if reply.metadata is not None:
            log.set_metadata(Metadata.parse(reply.metadata, layout))
            if log.metadata.generation > self.generation:  # no call may use it before `_drop_if_replaced`
                log.caught_up = False
                return True
        if len(read.keys) and reply.continues:
            found = layout.parse(reply.rows)
            self._table.put_fetched(found)
            if len(found.keys) < len(read.keys):
                self._table.put_fetched(Records.absent(read.keys))
        if compacted := log.pop_compacted(reply.compacted):
            for entry_range in compacted:
                self._table.pin(entry_range.keys, False)
            self._table.pin(log.uncompacted_keys(), True)
        return True

    def _drop_if_replaced(self, shards: Sequence[Metadata]) -> bool:
        """If the namespace has been replaced, see that all of it is, drop what is cached, and return True.

        A Cluster is replaced shard by shard. This keeps a call from mixing old rows and new ones in the meantime.
        """
        generation = max(metadata.generation for metadata in shards)
        if generation <= self.generation:
            return False
        with self._table_lock:
            self._drop()
        self._backend.finish_replacing(generation)
        self.generation = generation
        return True

    def _adopt_stored_document(self) -> None:
        """The spec may have been changed by `apply`, or the namespace may have been dropped and created again."""
        document = self._backend.document()
        if document != self.schema.packed:
            schema = Schema(document)
            self.schema.require_compatible(schema)
            with self._changing():
                self._adopt(schema)

    def _adopt(self, schema: Schema) -> None:
        if schema.packed != self.schema.packed:
            self.schema = schema
            self.digest = digest(schema.packed)
            for log in self.logs:
                log.set_metadata(log.metadata.fitted_to(schema.layout))
