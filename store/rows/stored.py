"""Which records are alive at one moment: the one place where a ttl is applied to a read."""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.bits import AHEAD, load_long, prefetch
from ..table.probing import OFFSET_SHIFT, SIZE_SHIFT, size_of
from ..table.records import COUNT_BITS, HEADER, STAMP, Records
from .layout import NEVER, RENEW_AFTER, TTL, Layout


class StoredRows(NamedTuple):
    """Where the records of some keys lie. It holds until the table is next changed."""

    keys: Int64Array
    refs: Int64Array
    arena: Int32Array
    now: int

    @classmethod
    def of(cls, records: Records, now: int) -> "StoredRows":
        refs = records.starts[:-1] + HEADER << OFFSET_SHIFT | records.sizes << SIZE_SHIFT
        return cls(records.keys, refs, records.words, now)

    def part(self, which: Any) -> "StoredRows":
        return StoredRows(self.keys[which], self.refs[which], self.arena, self.now)

    def locate(self, layout: Layout) -> tuple[Int64Array, Int64Array]:
        """Return where each live row's fields start in the arena, or -1; and the keys that are due for renewal."""
        return _locate(*self, layout.region_of, layout.table_at(self.now))


@inlined
def age(arena: Int32Array, ref: Any, now: int) -> Any:
    return now - (load_long(arena, ref >> OFFSET_SHIFT) >> COUNT_BITS)


@inlined
def fetch_ahead(arena: Int32Array, offsets: Int64Array, i: int, words: Any) -> None:
    if i + AHEAD < len(offsets):
        first = offsets[i + AHEAD]  # the processor follows by itself into a row of more than four cache lines
        for word in (0, min(16, words - 1), min(32, words - 1), max(words, 16) - 1):
            prefetch(arena, first + word)


@kernel
def _locate(
    keys: Int64Array, refs: Int64Array, arena: Int32Array, now: int, region_of: Int32Array, regions: Int64Array
) -> tuple[Int64Array, Int64Array]:
    offsets, due, count = np.empty_like(keys), np.empty_like(keys), 0
    for i in range(len(keys)):
        offsets[i] = (refs[i] >> OFFSET_SHIFT) + STAMP if size_of(refs[i]) > STAMP else -1
    shortest = NEVER
    for region in range(len(regions)):
        shortest = min(shortest, regions[region, TTL])
    for i in range(len(keys) if shortest < NEVER else 0):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        ttl = regions[region, TTL]
        if ttl != NEVER and offsets[i] >= 0:
            prefetch(arena, refs[min(i + AHEAD, len(keys) - 1)] >> OFFSET_SHIFT)
            idle = age(arena, refs[i], now)
            if idle >= ttl:
                offsets[i] = -1
            elif idle > regions[region, RENEW_AFTER]:
                due[count] = keys[i]
                count += 1
    return offsets, due[:count]
