"""Records by key, in this process: an open-addressing index over one arena of payloads. No I/O, and no locks.

Nothing grows all at once. Large arrays reserve address space, and the index doubles in place, a stretch with each put:
the places from the frontier up have moved to twice their number. Probes run on past the last place, and never wrap.
"""

import copy
import math
import os
import secrets
from contextlib import suppress
from typing import Any

import numpy as np

from ..featurizer.arrays import Int32Array, Int64Array, inlined, kernel
from .bits import AHEAD, GOLDEN, load_long, prefetch, store_long
from .lanes import copy_words
from .records import HEADER, Records, fill

# An index entry is a key (0 when empty) and a ref: the payload's offset, its size, its uses, and a pin.
OFFSET_SHIFT = 20
SIZE_SHIFT = 4
SIZE_MASK = 0xFFFF
MISSING = -16  # the ref of a key that the table knows nothing about
_PINNED = 1
_USE, _USES = 2, 14  # a count from 0 to 7

# The cells of `Table._meta`. Free payloads are chained by size; the chains' heads follow these cells.
_SALT, _SHIFT, _FRONTIER, _TOP, _PRESENT, _ENTRIES, _WORDS, _PINNED_ENTRIES, _PINNED_WORDS, _FREE = range(10)

KEPT_KEYS = 2**20  # the most in a call whose findings are kept for the next
_MAX_LOAD = 0.6
_PLACES_MOVED_PER_KEY = 16
_COPIED_BYTES = 2**22  # the largest array that grows by copying
_BYTES_PER_ENTRY = 40  # 16, over the index's usual load
_SMALLEST = 1024


class Table:
    """A `complete` table holds every record there is. Any other is a cache, and remembers absent keys too."""

    def __init__(self, complete: bool) -> None:
        self.complete = complete
        self.clear()

    def clear(self) -> None:
        self._meta = np.zeros(_FREE + SIZE_MASK + 1, np.int64)
        self._meta[_SALT] = secrets.randbits(63)  # or keys listed by one table would pile up when put in another
        self._index, self.arena = np.zeros((0, 2), np.int64), np.zeros(0, np.int32)
        self._rebuild(0)

    def copy(self) -> "Table":
        twin = copy.copy(self)
        twin._meta = self._meta.copy()
        twin._rebuild(len(self))
        return twin

    def __len__(self) -> int:
        return int(self._meta[_ENTRIES])

    @property
    def present(self) -> int:
        """The number of records that are not absent."""
        return int(self._meta[_PRESENT])

    def find(self, keys: Int64Array, use: bool = True) -> Int64Array:
        """Return each key's ref, or `MISSING`. Refs hold until the table is next changed; keys must not be."""
        if self._found is not None and self._found[0] is keys:
            return self._found[1]
        refs = _find(self._index, self._meta, keys, use and not self.complete)
        self._found = (keys, refs) if len(keys) <= KEPT_KEYS else None
        return refs

    def records(self, keys: Int64Array) -> Records:
        refs = self.find(keys, use=False)
        records = Records.blank(keys, sizes_of(refs))
        fill(records.starts, records.words, self.arena, refs >> OFFSET_SHIFT)
        return records

    def write(self, records: Records) -> None:
        """Put new records. A cache pins them, since the log holds their only other copy."""
        self._put(records, 0 if self.complete else _PINNED, True)

    def admit(self, records: Records) -> None:
        """Put fetched records, except where the table has the key: then it has something at least as new."""
        self._put(records, 0, False)

    def pin(self, keys: Int64Array, pinned: bool) -> None:
        self._found = None
        _pin(self._index, self._meta, keys, _PINNED if pinned else 0)

    def keys(self, part: int, parts: int) -> Int64Array:
        """Return one of several equal shares of the keys. A key's share stays the same as the table grows."""
        return _keys_in_part(
            self._index, self._meta, np.uint64((part << 64) // parts), np.uint64((part + 1 << 64) // parts - 1)
        )

    def limit(self, size: int) -> None:
        """If the records that are not pinned take more than `size` bytes, drop a fifth, the least used first."""
        if self._loose_bytes() > size:
            while (excess := self._loose_bytes() - size * 4 // 5) > 0:
                self._found = None
                _evict(self._index[: self._extent], self._meta, self.arena, excess, secrets.randbits(63))
            if self._places > 6 * max(len(self), _SMALLEST):  # it grew for a long log, and each pass reads it all
                self._rebuild(len(self))

    def shrink(self) -> None:
        """Give memory back if at least half of the arena is free."""
        if self._meta[_TOP] > 2 * self._meta[_WORDS] + _SMALLEST:
            self._rebuild(len(self))

    def _loose_bytes(self) -> int:
        entries, words, pinned_entries, pinned_words = self._meta[_ENTRIES:_FREE].tolist()
        return (entries - pinned_entries) * _BYTES_PER_ENTRY + (words - pinned_words) * 4

    @property
    def _places(self) -> int:
        return 1 << 64 - int(self._meta[_SHIFT])

    @property
    def _extent(self) -> int:
        """How much of the index is in use."""
        return _next_free(self._index, self._places) + 1

    def _put(self, records: Records, flags: int, replace: bool) -> None:
        entries, found, self._found = len(self) + len(records.keys), self._found, None
        while entries > _MAX_LOAD * self._places:
            _advance(self._index, self._meta, self._places)
            self._index = _with_room(self._index, self._extent, 4 * self._places)
            self._meta[[_SHIFT, _FRONTIER]] = self._meta[_SHIFT] - 1, self._places
        if self._meta[_FRONTIER]:
            _advance(self._index, self._meta, _PLACES_MOVED_PER_KEY * len(records.keys))
        self.arena = _with_room(self.arena, top := int(self._meta[_TOP]), top + len(records.words))
        refs = found[1] if found and found[0] is records.keys and replace else records.keys[:0]
        _put(self._index, self._meta, self.arena, *records, refs, flags, replace, self.complete)

    def _rebuild(self, entries: int) -> None:
        """Move everything to new arrays, with no gaps in the arena."""
        old, bits = (
            self._index[: len(self._index) and self._extent],
            int(max(entries / _MAX_LOAD, _SMALLEST)).bit_length(),
        )
        index, arena = _with_room(old[:0].copy(), 0, 2 << bits), _with_room(self.arena[:0], 0, self._meta[_WORDS] + 1)
        self._meta[[_SHIFT, _FRONTIER, _TOP]] = 64 - bits, 0, 0
        if len(old):
            self._meta[_FREE:] = 0
        _move(old, self.arena, index, arena, self._meta)
        self._index, self.arena = index, arena
        self._found: tuple[Int64Array, Int64Array] | None = None


def _with_room(array: Any, used: int, length: int) -> Any:
    """Return an array of at least this length that starts with the same `used` items, and then has zeros."""
    if length <= len(array):
        return array
    item_bytes, grown = array.itemsize * math.prod(array.shape[1:]), None
    if length * item_bytes > _COPIED_BYTES:
        # Pages that are never touched cost nothing. Where the system counts them all the same, it refuses.
        reserved = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 7 // 8 // item_bytes
        with suppress(MemoryError):
            grown = np.zeros((max(reserved, 2 * length), *array.shape[1:]), array.dtype)
    grown = np.zeros((2 * length, *array.shape[1:]), array.dtype) if grown is None else grown
    grown[:used] = array[:used]
    return grown


@inlined
def size_of(ref: Any) -> Any:
    return 0 if ref < 0 else (ref >> SIZE_SHIFT) & SIZE_MASK


@kernel
def sizes_of(refs: Int64Array) -> Int64Array:
    sizes = np.empty_like(refs)
    for i in range(len(refs)):
        sizes[i] = size_of(refs[i])
    return sizes


@inlined
def _hash(key: Any, salt: Any) -> Any:
    bits = np.uint64(key ^ salt) * GOLDEN
    return (bits ^ (bits >> np.uint64(32))) * GOLDEN


@inlined
def _place(bits: Any, shift: Any, frontier: Any) -> Any:
    place = np.int64(bits >> np.uint64(shift))
    return place >> np.int64(place < 2 * frontier)


@inlined
def _home(key: Any, meta: Int64Array) -> Any:
    return _place(_hash(key, meta[_SALT]), meta[_SHIFT], meta[_FRONTIER])


@inlined
def _probe(index: Int64Array, key: Any, home: Any) -> Any:
    """Return the key's place, or the empty one where it would go."""
    at = np.uint64(home)
    while (index[at, 0] != key) & (index[at, 0] != 0):
        at += np.uint64(1)
    return at


@kernel
def _next_free(index: Int64Array, start: int) -> int:
    return np.int64(_probe(index, 0, start))  # pyright: ignore[reportReturnType]


@kernel
def _advance(index: Int64Array, meta: Int64Array, places: int) -> None:
    """Move the frontier down: take out the entries from there to the end of its cluster, and put each in again."""
    last = max(meta[_FRONTIER] - places, 0)
    while meta[_FRONTIER] > last:
        start, stop = max(meta[_FRONTIER] - 4096, last), np.int64(_probe(index, 0, meta[_FRONTIER]))
        taken, count = np.empty((stop - start + 1, 2), np.int64), 0
        for at in range(start, stop):
            taken[count, 0], taken[count, 1] = index[at, 0], index[at, 1]
            count += index[at, 0] != 0
            index[at, 0] = 0
        meta[_FRONTIER] = start
        for i in range(count):
            at = _probe(index, taken[i, 0], _home(taken[i, 0], meta))
            index[at, 0], index[at, 1] = taken[i, 0], taken[i, 1]


@kernel
def _find(index: Int64Array, meta: Int64Array, keys: Int64Array, use: bool) -> Int64Array:
    refs, salt, shift, frontier = np.empty_like(keys), meta[_SALT], meta[_SHIFT], meta[_FRONTIER]
    for i in range(len(keys)):
        refs[i] = _place(_hash(keys[i], salt), shift, frontier)
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * refs[i + AHEAD])
        at = _probe(index, keys[i], refs[i])
        refs[i] = index[at, 1] if index[at, 0] else MISSING
        if use:
            index[at, 1] += _USE * (index[at, 1] & _USES != _USES)
    return refs


@inlined
def _tally(meta: Int64Array, ref: Any, sign: int) -> None:
    meta[_PRESENT] += sign * (size_of(ref) > 0)
    meta[_ENTRIES] += sign
    meta[_WORDS] += sign * size_of(ref)
    meta[_PINNED_ENTRIES] += sign * (ref & _PINNED)
    meta[_PINNED_WORDS] += sign * (ref & _PINNED) * size_of(ref)


@inlined
def _allocate(meta: Int64Array, arena: Int32Array, size: Any) -> Any:
    offset = meta[_FREE + size] - 1
    if offset >= 0:
        meta[_FREE + size] = load_long(arena, offset)
        for word in (0, size // 2, size - 1):
            prefetch(arena, meta[_FREE + size] + word)
    else:
        offset = meta[_TOP]
        meta[_TOP] += size
    return offset


@inlined
def _release(meta: Int64Array, arena: Int32Array, ref: Any) -> None:
    if size_of(ref):
        store_long(arena, ref >> OFFSET_SHIFT, meta[_FREE + size_of(ref)])
        meta[_FREE + size_of(ref)] = (ref >> OFFSET_SHIFT) + 1


@inlined
def _remove(index: Int64Array, meta: Int64Array, arena: Int32Array, place: Any) -> None:
    """Close the gap by moving later entries back, so that no tombstones slow the probes."""
    _tally(meta, index[place, 1], -1)
    _release(meta, arena, index[place, 1])
    gap = np.int64(place)
    at = gap + 1
    while index[at, 0] != 0:
        if _home(index[at, 0], meta) <= gap:
            index[gap, 0], index[gap, 1] = index[at, 0], index[at, 1]
            gap = at
        at += 1
    index[gap, 0] = 0


@kernel
def _put(
    index: Int64Array,
    meta: Int64Array,
    arena: Int32Array,
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    refs: Int64Array,
    flags: int,
    replace: bool,
    drop_absent: bool,
) -> None:
    """If the keys' `refs` are known, a record that fits its old place goes straight there."""
    others, count = np.arange(len(keys)), 0 if len(refs) else len(keys)
    for i in range(len(refs)):
        size = starts[i + 1] - starts[i] - HEADER
        fits = (size > 0) & (size_of(refs[i]) == size) & (refs[i] & _PINNED == flags)
        others[count], count = i, count + (not fits)
        if fits:
            copy_words(words, starts[i] + HEADER, arena, refs[i] >> OFFSET_SHIFT, size)
    for turn, i in enumerate(others[:count]):
        if turn + AHEAD < count:
            prefetch(index, 2 * _home(keys[others[turn + AHEAD]], meta))
        at, size = _probe(index, keys[i], _home(keys[i], meta)), starts[i + 1] - starts[i] - HEADER
        known, old = index[at, 0] != 0, index[at, 1]
        if known and not replace:
            continue
        if drop_absent and size == 0:
            if known:
                _remove(index, meta, arena, at)
            continue
        if known:
            _tally(meta, old, -1)
        if known and size_of(old) == size:
            offset = old >> OFFSET_SHIFT
        else:
            if known:
                _release(meta, arena, old)
            offset = _allocate(meta, arena, size)
        ref = offset << OFFSET_SHIFT | size << SIZE_SHIFT | flags | (old & _USES if known else 0)
        index[at, 0], index[at, 1] = keys[i], ref
        _tally(meta, ref, 1)
        copy_words(words, starts[i] + HEADER, arena, offset, size)


@kernel
def _pin(index: Int64Array, meta: Int64Array, keys: Int64Array, flag: int) -> None:
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * _home(keys[i + AHEAD], meta))
        at = _probe(index, keys[i], _home(keys[i], meta))
        if index[at, 0] != 0:
            _tally(meta, index[at, 1], -1)
            index[at, 1] = index[at, 1] & ~_PINNED | flag
            _tally(meta, index[at, 1], 1)


@kernel
def _evict(index: Int64Array, meta: Int64Array, arena: Int32Array, excess: int, seed: int) -> None:
    """Drop about `excess` bytes of the records that have no uses, evenly over the index.

    Most IDs come once, and should not push out those that come again. So uses are halved only if too few have none.
    """
    unused = 1
    for at in range(len(index)):
        spare = (index[at, 0] != 0) & (index[at, 1] & (_PINNED | _USES) == 0)
        unused += spare * (_BYTES_PER_ENTRY + 4 * (index[at, 1] >> SIZE_SHIFT & SIZE_MASK))
    if unused < excess:
        for at in range(len(index)):
            index[at, 1] = index[at, 1] & ~_USES | (index[at, 1] & _USES) >> 1 & _USES
        return
    chance = np.uint64(1.1 * excess / unused * 2**20 + 1)
    for at in range(len(index)):
        while (
            (index[at, 0] != 0)
            & (index[at, 1] & (_PINNED | _USES) == 0)
            & (_hash(index[at, 0], seed) >> np.uint64(44) < chance)
        ):
            _remove(index, meta, arena, np.uint64(at))


@kernel
def _move(old_index: Int64Array, old_arena: Int32Array, index: Int64Array, arena: Int32Array, meta: Int64Array) -> None:
    for old in range(len(old_index)):
        key, ref = old_index[old, 0], old_index[old, 1]
        if key != 0:
            offset, at = _allocate(meta, arena, size_of(ref)), _probe(index, key, _home(key, meta))
            copy_words(old_arena, ref >> OFFSET_SHIFT, arena, offset, size_of(ref))
            index[at, 0], index[at, 1] = key, offset << OFFSET_SHIFT | ref & ((1 << OFFSET_SHIFT) - 1)


@kernel
def _keys_in_part(index: Int64Array, meta: Int64Array, lowest: np.uint64, highest: np.uint64) -> Int64Array:
    """Return the keys whose hashes lie in a range."""
    first, last = _place(lowest, meta[_SHIFT], meta[_FRONTIER]), _place(highest, meta[_SHIFT], meta[_FRONTIER])
    keys, count = np.empty(np.int64(_probe(index, 0, last)) - first, np.int64), 0
    for key in index[first : first + len(keys), 0]:
        if key != 0 and lowest <= _hash(key, meta[_SALT]) <= highest:
            keys[count] = key
            count += 1
    return keys[:count]
