"""The table's kernels: an open-addressing index over one arena of payloads.

The index doubles in place, a stretch at a time: the places from the frontier up have moved to twice their number.
Probes run on past the last place, and never wrap.
"""

from typing import Any

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ..jit.bits import AHEAD, GOLDEN, load_long, prefetch, store_long
from ..jit.simd import copy_words
from .records import HEADER

BYTES_PER_ENTRY = 40  # 16, over the index's usual load

# An index entry is a key (0 when empty) and a ref: the payload's offset, its size, its uses, and a pin.
OFFSET_SHIFT = 20
SIZE_SHIFT = 4
SIZE_MASK = 0xFFFF
MISSING = -16  # the ref of a key that the table knows nothing about
PINNED = 1
_USE, _USES = 2, 14  # a count from 0 to 7

# The cells of `meta`. Free payloads are chained by size; the chains' heads follow these cells.
SALT, SHIFT, FRONTIER, TOP, PRESENT, ENTRIES, WORDS, PINNED_ENTRIES, PINNED_WORDS, FREE = range(10)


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
    return _place(_hash(key, meta[SALT]), meta[SHIFT], meta[FRONTIER])


@inlined
def _probe(index: Int64Array, key: Any, home: Any) -> Any:
    """Return the key's place, or the empty one where it would go."""
    at = np.uint64(home)
    while (index[at, 0] != key) & (index[at, 0] != 0):
        at += np.uint64(1)
    return at


@kernel
def next_free(index: Int64Array, start: int) -> int:
    return np.int64(_probe(index, 0, start))  # pyright: ignore[reportReturnType]


@kernel
def advance(index: Int64Array, meta: Int64Array, places: int) -> None:
    """Move the frontier down: take out the entries from there to the end of its cluster, and put each in again."""
    last = max(meta[FRONTIER] - places, 0)
    while meta[FRONTIER] > last:
        start, stop = max(meta[FRONTIER] - 4096, last), np.int64(_probe(index, 0, meta[FRONTIER]))
        taken, count = np.empty((stop - start + 1, 2), np.int64), 0
        for at in range(start, stop):
            taken[count, 0], taken[count, 1] = index[at, 0], index[at, 1]
            count += index[at, 0] != 0
            index[at, 0] = 0
        meta[FRONTIER] = start
        for i in range(count):
            at = _probe(index, taken[i, 0], _home(taken[i, 0], meta))
            index[at, 0], index[at, 1] = taken[i, 0], taken[i, 1]


@kernel
def find(index: Int64Array, meta: Int64Array, keys: Int64Array, use: bool) -> Int64Array:
    refs, salt, shift, frontier = np.empty_like(keys), meta[SALT], meta[SHIFT], meta[FRONTIER]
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
    meta[PRESENT] += sign * (size_of(ref) > 0)
    meta[ENTRIES] += sign
    meta[WORDS] += sign * size_of(ref)
    meta[PINNED_ENTRIES] += sign * (ref & PINNED)
    meta[PINNED_WORDS] += sign * (ref & PINNED) * size_of(ref)


@inlined
def _allocate(meta: Int64Array, arena: Int32Array, size: Any) -> Any:
    offset = meta[FREE + size] - 1
    if offset >= 0:
        meta[FREE + size] = load_long(arena, offset)
        for word in (0, size // 2, size - 1):
            prefetch(arena, meta[FREE + size] + word)
    else:
        offset = meta[TOP]
        meta[TOP] += size
    return offset


@inlined
def _release(meta: Int64Array, arena: Int32Array, ref: Any) -> None:
    if size_of(ref):
        store_long(arena, ref >> OFFSET_SHIFT, meta[FREE + size_of(ref)])
        meta[FREE + size_of(ref)] = (ref >> OFFSET_SHIFT) + 1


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
def put(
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
        fits = (size > 0) & (size_of(refs[i]) == size) & (refs[i] & PINNED == flags)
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
def pin(index: Int64Array, meta: Int64Array, keys: Int64Array, flag: int) -> None:
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * _home(keys[i + AHEAD], meta))
        at = _probe(index, keys[i], _home(keys[i], meta))
        if index[at, 0] != 0:
            _tally(meta, index[at, 1], -1)
            index[at, 1] = index[at, 1] & ~PINNED | flag
            _tally(meta, index[at, 1], 1)


@kernel
def evict(index: Int64Array, meta: Int64Array, arena: Int32Array, excess: int, seed: int) -> None:
    """Drop about `excess` bytes of the records that have no uses, evenly over the index.

    Most IDs come once, and should not push out those that come again. So uses are halved only if too few have none.
    """
    unused = 1
    for at in range(len(index)):
        spare = (index[at, 0] != 0) & (index[at, 1] & (PINNED | _USES) == 0)
        unused += spare * (BYTES_PER_ENTRY + 4 * (index[at, 1] >> SIZE_SHIFT & SIZE_MASK))
    if unused < excess:
        for at in range(len(index)):
            index[at, 1] = index[at, 1] & ~_USES | (index[at, 1] & _USES) >> 1 & _USES
        return
    chance = np.uint64(1.1 * excess / unused * 2**20 + 1)
    for at in range(len(index)):
        while (
            (index[at, 0] != 0)
            & (index[at, 1] & (PINNED | _USES) == 0)
            & (_hash(index[at, 0], seed) >> np.uint64(44) < chance)
        ):
            _remove(index, meta, arena, np.uint64(at))


@kernel
def move(old_index: Int64Array, old_arena: Int32Array, index: Int64Array, arena: Int32Array, meta: Int64Array) -> None:
    for old in range(len(old_index)):
        key, ref = old_index[old, 0], old_index[old, 1]
        if key != 0:
            offset, at = _allocate(meta, arena, size_of(ref)), _probe(index, key, _home(key, meta))
            copy_words(old_arena, ref >> OFFSET_SHIFT, arena, offset, size_of(ref))
            index[at, 0], index[at, 1] = key, offset << OFFSET_SHIFT | ref & ((1 << OFFSET_SHIFT) - 1)


@kernel
def keys_between(index: Int64Array, meta: Int64Array, lowest: np.uint64, highest: np.uint64) -> Int64Array:
    """Return the keys whose hashes lie in a range."""
    first, last = _place(lowest, meta[SHIFT], meta[FRONTIER]), _place(highest, meta[SHIFT], meta[FRONTIER])
    keys, count = np.empty(np.int64(_probe(index, 0, last)) - first, np.int64), 0
    for key in index[first : first + len(keys), 0]:
        if key != 0 and lowest <= _hash(key, meta[SALT]) <= highest:
            keys[count] = key
            count += 1
    return keys[:count]
