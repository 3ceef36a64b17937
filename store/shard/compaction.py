"""Compaction: writing each row of a shard's log once to the compacted rows, and then trimming the log.

The cache has the newest record of every key in the log, so a compaction reads nothing from the backend. Any process
may compact; the backend's lease lets one do so at a time.

A longer log has more repeats to drop, so it makes compacting cheaper. But the log takes room in the backend, and its
rows are pinned in every process's cache. So its length follows the writer's cache, and the namespace's budget.
"""

import threading
import time

from ..backends.base import Backend
from ..table.deduplicate import deduplicate
from .cache import Cache
from .log import FollowedLog

COMPACT_AT_BYTES = 32_000_000  # at most
COMPACT_AT_ENTRIES = 4096
_SHORTEST_LOG_BYTES = 1_000_000
_LOG_PER_BUDGET = 2
_KEEP_BYTES = 2_000_000  # of compacted entries, so that a reader who is a little behind keeps its cache
_MAX_SHARD_DIVISOR = 8  # both sizes are divided among the shards, but no further: short logs have few repeats to drop
_ENTRY_BYTES = 100  # what an entry costs besides its records
_LONGEST_BACKLOG = 3
_THRESHOLD_AFTER_LOSING = 2.0


class Compactor:
    def __init__(self, backend: Backend, cache: Cache) -> None:
        self._backend = backend
        self._cache = cache
        self._divisor = min(backend.shards, _MAX_SHARD_DIVISOR)
        self._lock = threading.Lock()
        self._threshold = 1.0
        self._log_bytes = self._due_length()

    def _due_length(self) -> int:
        """Return the bytes of log, over all shards, at which it is due for compaction."""
        room = self._cache.limit
        pools = self._cache.schema.router.pool_of_slot.values()
        if all(pool.mode.budgeted for pool in pools):
            budgets = {pool.first_slot_id: pool.budget for pool in pools}
            room = min(room, _LOG_PER_BUDGET * sum(budgets.values()))
        return int(min(max(room, _SHORTEST_LOG_BYTES), COMPACT_AT_BYTES))

    def backlog(self, shard: int) -> float:
        """Return the length of a shard's uncompacted log, where 1 is due for compaction."""
        log = self._cache.logs[shard]
        by_bytes = log.uncompacted_bytes * self._divisor / self._log_bytes
        return max(by_bytes, log.uncompacted_entries / COMPACT_AT_ENTRIES) / self._threshold

    def longest_backlog(self) -> float:
        return max(map(self.backlog, range(self._backend.shards)))

    def keep_up(self) -> None:
        """If background compaction has fallen far behind, make a writer help with it or wait for it."""
        for shard in range(self._backend.shards):
            while self.backlog(shard) * self._threshold > _LONGEST_BACKLOG:
                if self.compact(shard, at_least=1):
                    break  # other writers may have filled the log again, and this one must get its turn too
                time.sleep(0.02)  # another process is at it

    def compact(self, shard: int, at_least: float = 0, keep_entries: bool = True) -> bool:
        """Compact a shard if its backlog is at least that long. Return whether this call did."""
        with self._lock:
            with self._cache.table([shard]) as table:
                log = self._cache.logs[shard]
                if not log.uncompacted or self.backlog(shard) < at_least:
                    return False
                head = log.head
                records = table.records(self._backend.arrange(deduplicate(log.uncompacted_keys()).keys))
                kept_bytes = min(_KEEP_BYTES, self._log_bytes // 2) if keep_entries else 0
                keep_from = _first_entry_within(log, kept_bytes // self._divisor)
            done = self._backend.compact(shard, head, records, keep_from)
            # Preparing a compaction is costly. So a process that finds another at it lets that one go first next time.
            self._threshold = 1.0 if done else _THRESHOLD_AFTER_LOSING
            self._log_bytes = self._due_length()  # the spec may have gained slots
            self._cache.refresh([shard])  # which unpins what was compacted
            if records.words.nbytes > 2 * self._log_bytes:  # a huge update has grown the table past its usual size
                self._cache.shrink()
            return done


def _first_entry_within(log: FollowedLog, size: int) -> int:
    """Return the number of the first of the last entries that together take no more than `size` bytes."""
    first = log.head.number + 1
    for entry_range in reversed(log.uncompacted):
        size -= entry_range.size + _ENTRY_BYTES * entry_range.entries
        if size < 0:
            break
        first = entry_range.last - entry_range.entries + 1
    return first
