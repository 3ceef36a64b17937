"""Renewing the rows that lookups saw, and sweeping out those that nobody saw."""

import threading
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...common.arrays import BoolArray, Int64Array
from ...common.errors import StoreFull
from ...featurizer.fids.hashing import HASH_BITS
from ..rows.layout import NEVER, TTL, WAITING_TTL
from ..rows.stored import StoredRows
from ..shard.metadata import EXPIRED, WAITING, Ledger
from ..shard.scan import scan_records
from ..shard.shard import Shard
from ..table.deduplicate import deduplicate
from ..table.records import STAMP, Records

MAX_WAITING = 10_000_000
_SWEEPS_PER_LIFE = 8
_SAFE_TO_DEFER_MS = 60_000
_MOST_DEFERRED = 1_000_000


class Renewals:
    """Rows with a minute or more to live are renewed in the background, together; the rest before the lookup returns.

    Under event time none can wait, since the next update may move the clock by any amount.
    """

    def __init__(self, shard: Shard) -> None:
        self._shard, self._lock = shard, threading.Lock()
        self._deferred: list[Int64Array] = []
        self._count = self._since = 0

    def urgent(self, keys: Int64Array, now: int) -> bool:
        """Call with the cache locked."""
        if self._shard.event_time:
            return True
        ends = self._shard.cache.table.records(keys).seen() + self._shard.layout.column(keys, TTL, now)
        return bool(ends.min() < now + _SAFE_TO_DEFER_MS)

    def add(self, keys: Int64Array, now: int, urgent: bool) -> None:
        if urgent:
            self._renew(keys, now)
            return
        with self._lock:
            self._since = self._since if self._deferred else now
            self._deferred.append(keys.copy())
            self._count += len(keys)
        if self._count > _MOST_DEFERRED:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            deferred, since, self._deferred, self._count = self._deferred, self._since, [], 0
        if deferred:
            try:
                self._renew(np.concatenate(deferred), since)
            except BaseException:
                with self._lock:
                    self._deferred, self._since = [*deferred, *self._deferred], since
                    self._count += sum(map(len, deferred))
                raise

    def _renew(self, keys: Int64Array, seen_at: int) -> None:
        def change(view: StoredRows, ledger: Ledger) -> tuple[Records, Ledger] | None:
            records = self._shard.cache.table.records(view.keys)
            seen, ttl = records.seen(), self._shard.layout.column(view.keys, TTL, seen_at)
            records = records.take(np.flatnonzero((records.sizes > STAMP) & (seen < seen_at) & (seen_at - seen < ttl)))
            records.restamp(np.full(len(records.keys), seen_at))
            return (records, ledger) if len(records.keys) else None

        keys, most = deduplicate(keys).keys, max(1, 8_000_000 // self._shard.layout.largest_size)
        with suppress(StoreFull):  # lookups go on when the disk is full
            for start in range(0, len(keys), most):
                self._shard.commit(keys[start : start + most], change)


def sweep_is_due(shard: Shard, shards: int) -> bool:
    ledger, layout = shard.cache.ledger, shard.layout
    if not ledger.records:
        return False
    changed = bool(layout.history) and not ledger.swept
    aged = layout.shortest_life < NEVER and shard.now() - ledger.swept > layout.shortest_life // _SWEEPS_PER_LIFE
    return changed or aged or ledger.total(WAITING) * shards > MAX_WAITING


def sweep(shard: Shard, shards: int) -> Iterator[int]:
    """Erase what is forgotten, a page at a time. Yield the number of rows that each page erased.

    If too many FIDs wait for admission, those seen longest ago lose their counts too.
    """
    waiting, schema = shard.ledger().total(WAITING) * shards, shard.schema
    surplus = 1 - 0.9 * MAX_WAITING / waiting if waiting > MAX_WAITING else 0
    for page in scan_records(shard):
        ages = np.sort(page.seen()[page.sizes == STAMP])
        waiting_before = int(ages[int(surplus * len(ages))]) + 1 if surplus and len(ages) else 0
        doomed = page.keys[_forgotten(shard, page, shard.now(), waiting_before)]
        yield _erase(shard, doomed, waiting_before) if len(doomed) else 0
    shard.amend(lambda ledger, now: ledger._replace(swept=max(now, 1)) if shard.schema is schema else ledger)
    with shard.locked() as cache:
        cache.table.shrink()


def _erase(shard: Shard, keys: Int64Array, waiting_before: int) -> int:
    def change(view: StoredRows, ledger: Ledger) -> tuple[Records, Ledger] | None:
        # The page may be older than the log, so only the current records decide.
        records = shard.cache.table.records(view.keys)
        still = _forgotten(shard, records, view.now, waiting_before)
        regions = shard.layout.region_of[view.keys[still & (records.sizes > STAMP)] >> HASH_BITS]
        return (Records.absent(view.keys[still]), ledger.plus(EXPIRED, regions, 1)) if still.any() else None

    commit = shard.commit(keys, change)
    return commit.before.rows - commit.after.rows


def _forgotten(shard: Shard, records: Records, now: int, waiting_before: int) -> BoolArray:
    seen, sizes, column = records.seen(), records.sizes, shard.layout.column
    expired = (sizes > STAMP) & (now - seen >= column(records.keys, TTL, now))
    return expired | (sizes == STAMP) & (
        (now - seen >= column(records.keys, WAITING_TTL, now)) | (seen < waiting_before)
    )
