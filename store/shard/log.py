"""What a cache knows of one shard's log."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int64Array
from ..backends.base import NOWHERE, LogPosition
from ..table.records import NO_KEYS, Records
from .metadata import Metadata


class EntryRange(NamedTuple):
    """Consecutive log entries that were applied together: the last one's number, how many, their keys and bytes."""

    last: int
    entries: int
    keys: Int64Array
    size: int


class FollowedLog:
    """How far the cache has followed a shard, and which of the entries that it has applied are not yet compacted.

    `metadata` and `digest` are the shard's as of `head`, once the cache has `caught_up`. `read_at` is when the last
    complete read began, by `time.monotonic_ns`: the cache has every commit that was acknowledged before then.
    """

    def __init__(self, metadata: Metadata) -> None:
        self.head = NOWHERE
        self.caught_up = False
        self.read_at = 0
        self.digest = b""
        self.metadata = metadata
        self.records = 0
        self.uncompacted: deque[EntryRange] = deque()
        self.uncompacted_bytes = 0
        self.uncompacted_entries = 0

    def is_fresh(self, since: int) -> bool:
        return self.caught_up and self.read_at > since

    def set_metadata(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self.records = metadata.records

    def extend(self, head: LogPosition, records: Records, entries: int) -> None:
        self.head = head
        self.uncompacted.append(EntryRange(head.number, entries, records.keys.copy(), records.words.nbytes))
        self.uncompacted_bytes += records.words.nbytes
        self.uncompacted_entries += entries

    def uncompacted_keys(self) -> Int64Array:
        return np.concatenate([NO_KEYS, *(entry_range.keys for entry_range in self.uncompacted)])

    def pop_compacted(self, compacted: int) -> list[EntryRange]:
        """Forget the entries up to this number, and return them."""
        popped = []
        while self.uncompacted and self.uncompacted[0].last <= compacted:
            entry_range = self.uncompacted.popleft()
            self.uncompacted_bytes -= entry_range.size
            self.uncompacted_entries -= entry_range.entries
            popped.append(entry_range)
        return popped
