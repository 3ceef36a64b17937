"""Renewing the embedding rows that lookups have seen, so that their ttl starts again."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from ...common.arrays import Int64Array
from ..rows import ttl
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..shard.cache import Cache
from ..shard.commit import Committer
from ..shard.metadata import Metadata
from ..shard.write import KeyedWrite
from ..table.deduplicate import deduplicate
from ..table.records import STAMP, Records

_SAFE_TO_DEFER_MS = 60_000
_MOST_DEFERRED = 1_000_000
_WORDS_AT_ONCE = 8_000_000


class _Renew(KeyedWrite):
    def __init__(self, keys: Int64Array, seen_at: int) -> None:
        super().__init__(keys)
        self._seen_at = seen_at

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        records = stored.records()
        was_alive = (records.sizes > STAMP) & ~ttl.expired(schema.layout, records, self._seen_at)
        records = records.take(np.flatnonzero(was_alive & (records.last_seen() < self._seen_at)))
        records.restamp(np.full(len(records.keys), self._seen_at))
        return records


class Renewals:
    """Owns the keys whose renewal has been deferred to the maintenance thread.

    Only rows with a minute or more to live can wait for it. Under event time none can, since the next update may move
    the clock by any amount.
    """

    def __init__(self, cache: Cache, committer: Committer) -> None:
        self._cache = cache
        self._committer = committer
        self._lock = threading.Lock()
        self._deferred: list[Int64Array] = []
        self._deferred_count = 0
        self._deferred_since = 0

    def note(self, schema: Schema, stored: StoredRows, due: Int64Array) -> Callable[[], None] | None:
        """Take the keys that a lookup found `due`. Return what must be done before it answers, if anything must."""
        if schema.spec.time is not None:
            return partial(self._renew, due, stored.now)
        ends = ttl.ends_at(schema.layout, stored.with_keys(due).records(), stored.now)
        if ends.min() < stored.now + _SAFE_TO_DEFER_MS:
            return partial(self._renew, due, stored.now)
        self._defer([due.copy()], stored.now)
        return self.flush if self._deferred_count > _MOST_DEFERRED else None

    def flush(self) -> None:
        with self._lock:
            deferred = self._deferred
            since = self._deferred_since
            self._deferred = []
            self._deferred_count = 0
        if deferred:
            try:
                self._renew(np.concatenate(deferred), since)
            except BaseException:
                self._defer(deferred, since)
                raise

    def _defer(self, keys: list[Int64Array], seen_at: int) -> None:
        with self._lock:
            self._deferred_since = min(self._deferred_since, seen_at) if self._deferred else seen_at
            self._deferred += keys
            self._deferred_count += sum(map(len, keys))

    def _renew(self, keys: Int64Array, seen_at: int) -> None:
        keys = deduplicate(keys).keys
        most = max(1, _WORDS_AT_ONCE // self._cache.schema.layout.largest_size)
        for start in range(0, len(keys), most):
            renew = _Renew(keys[start : start + most], seen_at)
            self._committer.commit_all([renew])
            if renew.error is not None and not renew.met_full_backend:  # lookups go on when a disk is full
                raise renew.error
