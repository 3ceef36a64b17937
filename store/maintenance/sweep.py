"""Sweeping: erasing the records that are past their ttl. They already read as forgotten; this frees their memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...common.arrays import BoolArray, Int64Array
from ..backends.base import Backend
from ..rows import ttl
from ..rows.layout import NEVER, Layout
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..shard.cache import Cache
from ..shard.commit import Committer
from ..shard.metadata import WAITING, Metadata
from ..shard.scan import scan_records
from ..shard.write import ChangeMetadata, KeyedWrite
from ..table.records import STAMP, Records

MAX_WAITING = 10_000_000  # FIDs below their `min_count`, in a namespace
_SWEEPS_PER_TTL = 8


class _EraseForgotten(KeyedWrite):
    """A scanned page may be older than the log, so only the current records decide."""

    def __init__(self, keys: Int64Array, waiting_before: int) -> None:
        super().__init__(keys)
        self._waiting_before = waiting_before

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        records = stored.records()
        forgotten = _forgotten(schema.layout, records, stored.now, self._waiting_before)
        return Records.absent(stored.keys[forgotten])


class Sweeper:
    def __init__(self, backend: Backend, cache: Cache, committer: Committer) -> None:
        self._backend = backend
        self._cache = cache
        self._committer = committer

    def is_due(self, shards: Sequence[int]) -> bool:
        layout = self._cache.schema.layout
        logs = [self._cache.logs[shard] for shard in shards if self._cache.logs[shard].records]
        if not logs:
            return False
        swept = min(log.metadata.swept for log in logs)
        ttl_has_changed = bool(layout.history) and not swept
        since_sweep = self._cache.now(logs) - swept
        has_aged = layout.shortest_ttl < NEVER and since_sweep > layout.shortest_ttl // _SWEEPS_PER_TTL
        return ttl_has_changed or has_aged or self._waiting(shards) > MAX_WAITING

    def _waiting(self, shards: Sequence[int]) -> float:
        """Estimate from these shards how many FIDs wait for admission in all of them."""
        waiting = sum(self._cache.logs[shard].metadata.total(WAITING) for shard in shards)
        return waiting * self._backend.shards / len(shards)

    def sweep(self, shards: Sequence[int]) -> Iterator[int]:
        """Erase what is forgotten, a page at a time. Yield the number of embedding rows that each page erased.

        If too many FIDs wait for admission, those that were seen longest ago lose their counts too.
        """
        cache = self._cache
        cache.refresh(shards)
        schema = cache.schema
        waiting = self._waiting(shards)
        surplus = 1 - 0.9 * MAX_WAITING / waiting if waiting > MAX_WAITING else 0
        for page in scan_records(self._backend, cache, shards):
            seen = np.sort(page.last_seen()[page.sizes == STAMP])
            waiting_before = int(seen[int(surplus * len(seen))]) + 1 if surplus and len(seen) else 0
            now = cache.now([cache.logs[shard] for shard in shards])
            keys = page.keys[_forgotten(cache.schema.layout, page, now, waiting_before)]
            erase = _EraseForgotten(keys, waiting_before)
            if len(keys):
                self._committer.commit(erase)
            yield -erase.more_rows

        def note_sweep(shard: int, metadata: Metadata, now: int) -> Metadata:
            """A change of spec in the meantime calls for another sweep."""
            return metadata._replace(swept=max(now, 1)) if cache.schema.history == schema.history else metadata

        self._committer.commit(ChangeMetadata(shards, note_sweep))
        cache.shrink()


def _forgotten(layout: Layout, records: Records, now: int, waiting_before: int) -> BoolArray:
    is_surplus = (records.sizes == STAMP) & (records.last_seen() < waiting_before)
    return ttl.expired(layout, records, now) | is_surplus
