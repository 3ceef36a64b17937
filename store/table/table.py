"""Records by key, in this process. No I/O, and no locks; and nothing grows all at once."""

import copy
import secrets

import numpy as np

from ...common.arrays import Int64Array
from . import probing
from .arena import with_room
from .probing import (
    BYTES_PER_ENTRY,
    ENTRIES,
    FREE,
    FRONTIER,
    OFFSET_SHIFT,
    PINNED,
    PRESENT,
    SALT,
    SHIFT,
    SIZE_MASK,
    TOP,
    WORDS,
    sizes_of,
)
from .records import Records, fill

KEPT_KEYS = 2**20  # the most in a call whose findings are kept for the next
_MAX_LOAD = 0.6
_PLACES_MOVED_PER_KEY = 16
_SMALLEST = 1024


class Table:
    """A `complete` table holds every record there is. Any other is a cache, and remembers absent keys too."""

    def __init__(self, complete: bool) -> None:
        self.complete = complete
        self.clear()

    def clear(self) -> None:
        self._meta = np.zeros(FREE + SIZE_MASK + 1, np.int64)
        self._meta[SALT] = secrets.randbits(63)  # or keys listed by one table would pile up when put in another
        self._index, self.arena = np.zeros((0, 2), np.int64), np.zeros(0, np.int32)
        self._rebuild(0)

    def copy(self) -> "Table":
        twin = copy.copy(self)
        twin._meta = self._meta.copy()
        twin._rebuild(len(self))
        return twin

    def __len__(self) -> int:
        return int(self._meta[ENTRIES])

    @property
    def present(self) -> int:
        """The number of records that are not absent."""
        return int(self._meta[PRESENT])

    def find(self, keys: Int64Array, use: bool = True) -> Int64Array:
        """Return each key's ref, or `MISSING`. Refs hold until the table is next changed; keys must not be."""
        if self._found is not None and self._found[0] is keys:
            return self._found[1]
        refs = probing.find(self._index, self._meta, keys, use and not self.complete)
        self._found = (keys, refs) if len(keys) <= KEPT_KEYS else None
        return refs

    def records(self, keys: Int64Array) -> Records:
        refs = self.find(keys, use=False)
        records = Records.blank(keys, sizes_of(refs))
        fill(records.starts, records.words, self.arena, refs >> OFFSET_SHIFT)
        return records

    def write(self, records: Records) -> None:
        """Put new records. A cache pins them, since the log holds their only other copy."""
        self._put(records, 0 if self.complete else PINNED, True)

    def admit(self, records: Records) -> None:
        """Put fetched records, except where the table has the key: then it has something at least as new."""
        self._put(records, 0, False)

    def pin(self, keys: Int64Array, pinned: bool) -> None:
        self._found = None
        probing.pin(self._index, self._meta, keys, PINNED if pinned else 0)

    def keys(self, part: int, parts: int) -> Int64Array:
        """Return one of several equal shares of the keys. A key's share stays the same as the table grows."""
        return probing.keys_between(
            self._index, self._meta, np.uint64((part << 64) // parts), np.uint64((part + 1 << 64) // parts - 1)
        )

    def limit(self, size: int) -> None:
        """If the records that are not pinned take more than `size` bytes, drop a fifth, the least used first."""
        if self._loose_bytes() > size:
            while (excess := self._loose_bytes() - size * 4 // 5) > 0:
                self._found = None
                probing.evict(self._index[: self._extent], self._meta, self.arena, excess, secrets.randbits(63))
            if self._places > 6 * max(len(self), _SMALLEST):  # it grew for a long log, and each pass reads it all
                self._rebuild(len(self))

    def shrink(self) -> None:
        """Give memory back if at least half of the arena is free."""
        if self._meta[TOP] > 2 * self._meta[WORDS] + _SMALLEST:
            self._rebuild(len(self))

    def _loose_bytes(self) -> int:
        entries, words, pinned_entries, pinned_words = self._meta[ENTRIES:FREE].tolist()
        return (entries - pinned_entries) * BYTES_PER_ENTRY + (words - pinned_words) * 4

    @property
    def _places(self) -> int:
        return 1 << 64 - int(self._meta[SHIFT])

    @property
    def _extent(self) -> int:
        """How much of the index is in use."""
        return probing.next_free(self._index, self._places) + 1

    def _put(self, records: Records, flags: int, replace: bool) -> None:
        entries, found, self._found = len(self) + len(records.keys), self._found, None
        while entries > _MAX_LOAD * self._places:
            probing.advance(self._index, self._meta, self._places)
            self._index = with_room(self._index, self._extent, 4 * self._places)
            self._meta[[SHIFT, FRONTIER]] = self._meta[SHIFT] - 1, self._places
        if self._meta[FRONTIER]:
            probing.advance(self._index, self._meta, _PLACES_MOVED_PER_KEY * len(records.keys))
        self.arena = with_room(self.arena, top := int(self._meta[TOP]), top + len(records.words))
        refs = found[1] if found and found[0] is records.keys and replace else records.keys[:0]
        probing.put(self._index, self._meta, self.arena, *records, refs, flags, replace, self.complete)

    def _rebuild(self, entries: int) -> None:
        """Move everything to new arrays, with no gaps in the arena."""
        old = self._index[: self._extent] if len(self._index) else self._index
        bits = int(max(entries / _MAX_LOAD, _SMALLEST)).bit_length()
        index, arena = with_room(old[:0], 0, 2 << bits), with_room(self.arena[:0], 0, self._meta[WORDS] + 1)
        self._meta[[SHIFT, FRONTIER, TOP]] = 64 - bits, 0, 0
        if len(old):
            self._meta[FREE:] = 0
        probing.move(old, self.arena, index, arena, self._meta)
        self._index, self.arena = index, arena
        self._found: tuple[Int64Array, Int64Array] | None = None
