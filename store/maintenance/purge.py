"""Purging: getting erased rows off the disk. Until the log is compacted and trimmed, older copies are still there."""

import threading
import time
from collections.abc import Iterable

from ..backends.base import COMPACTION_LEASE_SECONDS
from ..shard.commit import Committer
from ..shard.compaction import Compactor
from ..shard.write import ChangeMetadata

_PATIENCE_SECONDS = 6 * COMPACTION_LEASE_SECONDS


class Purger:
    """Owns the set of shards in which this process has erased rows that may still be on disk."""

    def __init__(self, committer: Committer, compactor: Compactor) -> None:
        self._committer = committer
        self._compactor = compactor
        self._lock = threading.Lock()
        self._wanted: set[int] = set()

    def request(self, shards: Iterable[int]) -> None:
        with self._lock:
            self._wanted.update(shards)

    def purge(self) -> bool:
        """Purge the shards that no other process is compacting just now. Return whether that was all of them."""
        with self._lock:
            shards = self._wanted
            self._wanted = set()
        try:
            for shard in sorted(shards):
                # Another compaction may have covered the erasure and kept its entries. Append an empty entry, so that
                # ours runs and trims the log.
                self._committer.commit(ChangeMetadata([shard], lambda shard, metadata, now: metadata))
                if self._compactor.compact(shard, keep_entries=False):
                    shards.remove(shard)
        finally:
            self.request(shards)
        return not shards

    def purge_patiently(self) -> bool:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.purge():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True
