"""Records by key, in this process: an open-addressing index over one arena of payloads. No I/O, and no locks."""

import copy
import secrets
from typing import Any

import numpy as np

from ..featurizer.arrays import Int32Array, Int64Array, inlined, kernel
from .bits import AHEAD, GOLDEN, copy_words, load_long, prefetch, store_long
from .records import HEADER, Records, fill

# An index entry is a key (0 when empty) and a ref: the payload's offset, its size, and two flags.
OFFSET_SHIFT = 18
SIZE_SHIFT = 2
SIZE_MASK = 0xFFFF
MISSING = -4  # the ref of a key that the table knows nothing about
_PINNED = 1
_USED = 2

# The cells of `Table._meta`. Free payloads are chained by size; the chains' heads follow these cells.
_SALT, _SHIFT, _TOP, _PRESENT, _ENTRIES, _WORDS, _PINNED_ENTRIES, _PINNED_WORDS, _FREE = range(9)

_MAX_LOAD = 0.625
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
        self._index = np.zeros((0, 2), np.int64)
        self.arena = np.empty(0, np.int32)
        self._rebuild(0, compact=True)

    def copy(self) -> "Table":
        return copy.deepcopy(self)

    def __len__(self) -> int:
        return int(self._meta[_ENTRIES])

    @property
    def present(self) -> int:
        """The number of records that are not absent."""
        return int(self._meta[_PRESENT])

    def find(self, keys: Int64Array) -> Int64Array:
        """Return each key's ref, or `MISSING`. Refs hold until the table is next changed."""
        return _find(self._index, self._meta, keys, 0 if self.complete else _USED)

    def records(self, keys: Int64Array) -> Records:
        refs = self.find(keys)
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
        _pin(self._index, self._meta, keys, _PINNED if pinned else 0)

    def keys(self, part: int, parts: int) -> Int64Array:
        """Return one of a power of two of equal shares of the keys. A key's share stays the same as the table grows."""
        return _keys_in_part(self._index, self._meta, part, parts.bit_length() - 1)

    def limit(self, size: int) -> None:
        """If the records that are not pinned take more than `size` bytes, drop a fifth, the unused first."""
        if self._loose_bytes() > size:
            while (excess := self._loose_bytes() - size * 4 // 5) > 0:
                _evict(self._index, self._meta, self.arena, excess, secrets.randbits(63))
            if len(self._index) > 16 * max(len(self), _SMALLEST):  # it grew for a long log, and each pass reads it all
                self._rebuild(2 * len(self), compact=False)

    def shrink(self) -> None:
        """Give memory back if at least half of the arena is free."""
        if self._meta[_TOP] > 2 * self._meta[_WORDS] + _SMALLEST:
            self._rebuild(len(self), compact=True)

    def _loose_bytes(self) -> int:
        entries, words, pinned_entries, pinned_words = self._meta[_ENTRIES:_FREE].tolist()
        return (entries - pinned_entries) * _BYTES_PER_ENTRY + (words - pinned_words) * 4

    def _put(self, records: Records, flags: int, replace: bool) -> None:
        if (entries := len(self) + len(records.keys)) > _MAX_LOAD * len(self._index):
            self._rebuild(entries, compact=False)
        if (words := int(self._meta[_TOP]) + len(records.words)) > len(self.arena):
            grown = np.empty(words * 3 // 2, np.int32)
            grown[: self._meta[_TOP]] = self.arena[: self._meta[_TOP]]
            self.arena = grown
        _put(self._index, self._meta, self.arena, *records, flags, replace, self.complete)

    def _rebuild(self, entries: int, compact: bool) -> None:
        bits = int(max(entries / _MAX_LOAD, _SMALLEST)).bit_length()
        index = np.zeros((1 << bits, 2), np.int64)
        arena = np.empty(self._meta[_WORDS], np.int32) if compact else self.arena
        self._meta[_SHIFT] = 64 - bits
        if compact and len(self._index):
            self._meta[_FREE:] = 0
        _move(self._index, self.arena, index, arena, self._meta, compact)
        self._index, self.arena = index, arena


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
def _home(key: Any, salt: Any, shift: Any) -> Any:
    bits = np.uint64(key ^ salt) * GOLDEN
    return np.int64(((bits ^ (bits >> np.uint64(32))) * GOLDEN) >> np.uint64(shift))


@inlined
def _probe(index: Int64Array, key: Any, at: Any) -> Any:
    """Return the key's place, or the empty one where it would go."""
    while index[np.uint64(at), 0] != key and index[np.uint64(at), 0] != 0:
        at = (at + 1) & (len(index) - 1)
    return np.uint64(at)


@kernel
def _find(index: Int64Array, meta: Int64Array, keys: Int64Array, mark: int) -> Int64Array:
    refs, salt, shift = np.empty_like(keys), meta[_SALT], meta[_SHIFT]
    for i in range(len(keys)):
        refs[i] = _home(keys[i], salt, shift)
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * refs[i + AHEAD])
        at = _probe(index, keys[i], refs[i])
        if index[at, 0] == 0:
            refs[i] = MISSING
        else:
            refs[i] = index[at, 1]
            if mark & ~refs[i]:
                index[at, 1] |= mark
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
    mask, gap = len(index) - 1, np.int64(place)
    at = (gap + 1) & mask
    while index[at, 0] != 0:
        if (at - _home(index[at, 0], meta[_SALT], meta[_SHIFT])) & mask >= (at - gap) & mask:
            index[gap, 0], index[gap, 1] = index[at, 0], index[at, 1]
            gap = at
        at = (at + 1) & mask
    index[gap, 0] = 0


@kernel
def _put(
    index: Int64Array,
    meta: Int64Array,
    arena: Int32Array,
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    flags: int,
    replace: bool,
    drop_absent: bool,
) -> None:
    salt, shift = meta[_SALT], meta[_SHIFT]
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * _home(keys[i + AHEAD], salt, shift))
        at, size = _probe(index, keys[i], _home(keys[i], salt, shift)), starts[i + 1] - starts[i] - HEADER
        known, old = index[at, 0] != 0, index[at, 1]
        if known and not replace:
            continue
        if known and size and size_of(old) == size and old & _PINNED == flags:
            copy_words(words, starts[i] + HEADER, arena, old >> OFFSET_SHIFT, size)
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
        ref = offset << OFFSET_SHIFT | size << SIZE_SHIFT | flags | (old & _USED if known else 0)
        index[at, 0], index[at, 1] = keys[i], ref
        _tally(meta, ref, 1)
        copy_words(words, starts[i] + HEADER, arena, offset, size)


@kernel
def _pin(index: Int64Array, meta: Int64Array, keys: Int64Array, flag: int) -> None:
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * _home(keys[i + AHEAD], meta[_SALT], meta[_SHIFT]))
        at = _probe(index, keys[i], _home(keys[i], meta[_SALT], meta[_SHIFT]))
        if index[at, 0] != 0:
            _tally(meta, index[at, 1], -1)
            index[at, 1] = index[at, 1] & ~_PINNED | flag
            _tally(meta, index[at, 1], 1)


@kernel
def _evict(index: Int64Array, meta: Int64Array, arena: Int32Array, excess: int, seed: int) -> None:
    """Drop about `excess` bytes of the records not used since the last pass, evenly over the index."""
    unused = 1
    for at in range(len(index)):
        if index[at, 0] != 0 and index[at, 1] & (_PINNED | _USED) == 0:
            unused += _BYTES_PER_ENTRY + 4 * size_of(index[at, 1])
    chance = 1.1 * excess / unused * 2**20 + 1
    for at in range(len(index)):
        while index[at, 0] != 0 and index[at, 1] & (_PINNED | _USED) == 0 and _home(index[at, 0], seed, 44) < chance:
            _remove(index, meta, arena, np.uint64(at))
        index[at, 1] &= ~_USED


@kernel
def _move(
    old_index: Int64Array, old_arena: Int32Array, index: Int64Array, arena: Int32Array, meta: Int64Array, compact: bool
) -> None:
    if compact:
        meta[_TOP] = 0
    for old in range(len(old_index)):
        key, ref = old_index[old, 0], old_index[old, 1]
        if key != 0:
            if compact:
                offset = _allocate(meta, arena, size_of(ref))
                copy_words(old_arena, ref >> OFFSET_SHIFT, arena, offset, size_of(ref))
                ref = offset << OFFSET_SHIFT | ref & ((1 << OFFSET_SHIFT) - 1)
            at = _probe(index, key, _home(key, meta[_SALT], meta[_SHIFT]))
            index[at, 0], index[at, 1] = key, ref


@kernel
def _keys_in_part(index: Int64Array, meta: Int64Array, part: int, part_bits: int) -> Int64Array:
    first = at = part * len(index) >> part_bits
    while at < ((part + 1) * len(index) >> part_bits) or index[at & (len(index) - 1), 0] != 0:
        at += 1
    keys, count = np.empty(min(at - first, len(index)), np.int64), 0
    for step in range(len(keys)):
        key = index[(first + step) & (len(index) - 1), 0]
        if key != 0 and _home(key, meta[_SALT], 1) >> (63 - part_bits) == part:
            keys[count] = key
            count += 1
    return keys[:count]
