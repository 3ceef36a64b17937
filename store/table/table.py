"""The in-process hash table from keys to records.

It is two arrays. The index is an open-addressing hash table of (key, ref) entries. A ref points into the arena, which
holds the records' payloads. Payloads can thus have any size, and stay where they are when the index grows.

    index                      arena
    | key | ref |
    |  0  |     |              | stamp weights state | stamp | (free) | stamp weights state |
    | 731 |  o--|--------------^                     ^                ^
    | 208 |  o--|------------------------------------'                |
    | 555 |  o--|-----------------------------------------------------'

Neither array grows all at once, so no update has to wait for the whole table to be copied: `probing.py` explains how
the index doubles, and `arena.py` how arrays get longer. The table does no I/O and has no lock; its caller holds one.
"""

import copy
import secrets
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from . import probing
from .arena import with_room
from .probing import (
    ARENA_END,
    BYTES_PER_ENTRY,
    ENTRIES,
    FREE_LISTS,
    FRONTIER,
    OFFSET_SHIFT,
    PINNED,
    PINNED_ENTRIES,
    PINNED_WORDS,
    PRESENT,
    SALT,
    SHIFT,
    SIZE_MASK,
    WORDS,
    sizes_of,
)
from .records import NO_KEYS, WORD_BYTES, Records, copy_payloads

MAX_REMEMBERED_KEYS = 2**20  # the results for a call of up to this many keys are kept, for the next call to reuse
_MAX_LOAD = 0.6
_BUCKETS_MOVED_PER_KEY = 16  # while the index doubles; enough to finish long before it must double again
_SMALLEST_CAPACITY = 1024


class _LastFind(NamedTuple):
    keys: Int64Array
    refs: Int64Array


class Table:
    """Owns the index, the arena and their totals.

    A `complete` table holds every record of its shard. Any other is a cache: it also remembers which keys are absent,
    and may evict the records that are not pinned.

    An update mostly writes the keys that it has just found, so the last `find` is remembered. Every change to the
    table forgets it.
    """

    def __init__(self, complete: bool) -> None:
        self.complete = complete
        self._last_find: _LastFind | None = None
        self.clear()

    def clear(self) -> None:
        self._meta = np.zeros(FREE_LISTS + SIZE_MASK + 1, np.int64)
        # Keys are listed in hash order. Without its own salt, a table filled from such a list would get long runs.
        self._meta[SALT] = secrets.randbits(63)
        self._index = np.zeros((0, 2), np.int64)
        self.arena = np.zeros(0, np.int32)
        self._rebuild()

    def copy(self) -> "Table":
        """Return an independent table with the same records."""
        duplicate = copy.copy(self)
        duplicate._meta = self._meta.copy()
        duplicate._rebuild()
        return duplicate

    def __len__(self) -> int:
        return int(self._meta[ENTRIES])

    @property
    def present(self) -> int:
        """The number of records that are not absent."""
        return int(self._meta[PRESENT])

    def find(self, keys: Int64Array, use: bool = True) -> Int64Array:
        """Return each key's ref, or `MISSING`. With `use`, the keys become less likely to be evicted.

        The refs are valid until the table next changes. The caller must not modify `keys` afterwards.
        """
        if self._last_find is not None and self._last_find.keys is keys:
            return self._last_find.refs
        refs = probing.find(self._index, self._meta, keys, use and not self.complete)
        self._last_find = _LastFind(keys, refs) if len(keys) <= MAX_REMEMBERED_KEYS else None
        return refs

    def records(self, keys: Int64Array) -> Records:
        """Return a copy of each key's record. A key that the table lacks gets an absent record."""
        return copy_records(keys, self.find(keys, use=False), self.arena)

    def write(self, records: Records) -> None:
        """Put records from the log. A cache pins them, because the backend's rows are older until it compacts."""
        self._put(records, pin_flag=0 if self.complete else PINNED, replace=True)

    def put_fetched(self, records: Records) -> None:
        """Put records fetched from the backend. A key that the table has is skipped, as its record is no older."""
        self._put(records, pin_flag=0, replace=False)

    def pin(self, keys: Int64Array, pinned: bool) -> None:
        """Pin or unpin these keys. A pinned record is never evicted."""
        self._last_find = None
        probing.set_pins(self._index, self._meta, keys, PINNED if pinned else 0)

    def keys(self, part: int, parts: int) -> Int64Array:
        """Split the keys into equal `parts` by hash, and return one. A key stays in its part as the table grows."""
        lowest_hash = part * 2**64 // parts
        highest_hash = (part + 1) * 2**64 // parts - 1
        return probing.keys_between(self._index, self._meta, np.uint64(lowest_hash), np.uint64(highest_hash))

    def evict_to(self, max_bytes: int) -> None:
        """If the unpinned records take more than `max_bytes`, evict the least used until they take 80% of that."""
        if self._unpinned_bytes() <= max_bytes:
            return
        self._last_find = None
        target_bytes = max_bytes * 4 // 5
        while self._unpinned_bytes() > target_bytes:
            excess_bytes = self._unpinned_bytes() - target_bytes
            index = self._index[: self._index_end]
            probing.evict(index, self._meta, self.arena, excess_bytes, secrets.randbits(63))

        # Every eviction scans the whole index. So shrink one that grew for a long log and is now mostly empty.
        if self._buckets > 6 * max(len(self), _SMALLEST_CAPACITY):
            self._rebuild()

    def shrink(self) -> None:
        """Give memory back to the system if at least half of the arena is free."""
        if self._meta[ARENA_END] > 2 * self._meta[WORDS] + _SMALLEST_CAPACITY:
            self._rebuild()

    def _unpinned_bytes(self) -> int:
        entries = int(self._meta[ENTRIES] - self._meta[PINNED_ENTRIES])
        words = int(self._meta[WORDS] - self._meta[PINNED_WORDS])
        return entries * BYTES_PER_ENTRY + words * WORD_BYTES

    @property
    def _buckets(self) -> int:
        """The number of home buckets."""
        return 1 << (64 - int(self._meta[SHIFT]))

    @property
    def _index_end(self) -> int:
        """The length of the index that is in use: the home buckets, any run past them, and one empty bucket."""
        return probing.first_empty_bucket(self._index, self._buckets) + 1

    def _put(self, records: Records, pin_flag: int, replace: bool) -> None:
        known_refs = NO_KEYS
        if replace and self._last_find is not None and self._last_find.keys is records.keys:
            known_refs = self._last_find.refs
        self._last_find = None

        self._make_room(len(records.keys), len(records.words))
        probing.put(self._index, self._meta, self.arena, *records, known_refs, pin_flag, replace, self.complete)

    def _make_room(self, new_entries: int, new_words: int) -> None:
        while len(self) + new_entries > _MAX_LOAD * self._buckets:
            self._start_doubling()
        if self._meta[FRONTIER]:
            probing.advance_frontier(self._index, self._meta, _BUCKETS_MOVED_PER_KEY * new_entries)
        used_words = int(self._meta[ARENA_END])
        self.arena = with_room(self.arena, used_words, used_words + new_words)

    def _start_doubling(self) -> None:
        old_buckets = self._buckets
        probing.advance_frontier(self._index, self._meta, old_buckets)  # finish the previous doubling
        # Probes run past the last home bucket, so the array is twice as long as the new number of buckets.
        self._index = with_room(self._index, self._index_end, 4 * old_buckets)
        self._meta[SHIFT] -= 1
        self._meta[FRONTIER] = old_buckets

    def _rebuild(self) -> None:
        """Copy everything into new arrays that fit it, with no gaps in the arena."""
        old_index = self._index[: self._index_end] if len(self._index) else self._index
        bits = int(max(len(self) / _MAX_LOAD, _SMALLEST_CAPACITY)).bit_length()
        index = with_room(old_index[:0], 0, 2 << bits)
        arena = with_room(self.arena[:0], 0, self._meta[WORDS] + 1)

        self._meta[SHIFT] = 64 - bits
        self._meta[FRONTIER] = 0
        self._meta[ARENA_END] = 0
        if len(old_index):  # a new table's free lists are zero already, and writing them would take half a megabyte
            self._meta[FREE_LISTS:] = 0
        probing.copy_entries(old_index, self.arena, index, arena, self._meta)
        self._index = index
        self.arena = arena
        self._last_find = None


def copy_records(keys: Int64Array, refs: Int64Array, arena: Int32Array) -> Records:
    """Return the records that these refs point to."""
    records = Records.blank(keys, sizes_of(refs))
    copy_payloads(records.starts, records.words, arena, refs >> OFFSET_SHIFT)
    return records
