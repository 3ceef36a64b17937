"""The stored records of some keys at one moment, and which of them are live embedding rows."""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.jit import kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.prefetch import AHEAD, prefetch
from ..table.deduplicate import deduplicate
from ..table.probing import OFFSET_SHIFT, SIZE_SHIFT, size_of
from ..table.records import HEADER, STAMP, Records
from ..table.table import copy_records
from .layout import NEVER, RENEW_AFTER, TTL, Layout
from .ttl import idle_time, is_expired


class StoredRows(NamedTuple):
    """Keys, and the refs to their payloads in `arena`, at the time `now` in milliseconds.

    It points into the table and copies nothing, so it is valid only until the table next changes.
    """

    keys: Int64Array
    refs: Int64Array
    arena: Int32Array
    now: int

    @classmethod
    def of(cls, records: Records, now: int) -> "StoredRows":
        """Point into packed records, in place of a table."""
        offsets = records.starts[:-1] + HEADER
        refs = (offsets << OFFSET_SHIFT) | (records.sizes << SIZE_SHIFT)
        return cls(records.keys, refs, records.words, now)

    def part(self, which: Any) -> "StoredRows":
        """Select keys by a slice or by indices."""
        return StoredRows(self.keys[which], self.refs[which], self.arena, self.now)

    def with_keys(self, keys: Int64Array) -> "StoredRows":
        """Select some of its keys by value. Its own keys must be distinct."""
        return self.part(deduplicate(np.concatenate([self.keys, keys])).inverse[len(self.keys) :])

    def records(self) -> Records:
        """Return a copy of the records."""
        return copy_records(self.keys, self.refs, self.arena)

    def locate(self, layout: Layout) -> tuple[Int64Array, Int64Array]:
        """Return each key's offset, and the keys that a lookup should renew.

        An offset is where the weights of a live embedding row start in the arena, just past the stamp. It is -1 if the
        key is absent, waiting or expired.
        """
        return _locate(*self, layout.region_of, layout.table_at(self.now))


@kernel
def _locate(
    keys: Int64Array, refs: Int64Array, arena: Int32Array, now: int, region_of: Int32Array, regions: Int64Array
) -> tuple[Int64Array, Int64Array]:
    offsets = np.empty_like(keys)
    for i in range(len(keys)):
        offsets[i] = (refs[i] >> OFFSET_SHIFT) + STAMP if size_of(refs[i]) > STAMP else -1

    to_renew = np.empty_like(keys)
    count = 0
    shortest_ttl = NEVER
    for region in range(len(regions)):
        shortest_ttl = min(shortest_ttl, regions[region, TTL])
    if shortest_ttl == NEVER:  # then no stamp needs to be read
        return offsets, to_renew[:count]

    for i in range(len(keys)):
        coming = refs[min(i + AHEAD, len(keys) - 1)]
        prefetch(arena, coming >> OFFSET_SHIFT)
        prefetch(arena, (coming >> OFFSET_SHIFT) + size_of(coming) - 1)  # the rest of the row is read next
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        if regions[region, TTL] != NEVER and offsets[i] >= 0:
            idle = idle_time(arena, refs[i] >> OFFSET_SHIFT, now)
            if is_expired(regions, region, idle, waiting=False):
                offsets[i] = -1
            elif idle > regions[region, RENEW_AFTER]:
                to_renew[count] = keys[i]
                count += 1
    return offsets, to_renew[:count]
