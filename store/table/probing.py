"""The kernels of the hash table. `table.py` explains the table as a whole; the details are here.

An entry of the index is a key and a ref. Key 0 marks an empty bucket. A ref is one int64:

    | the payload's offset in the arena (44 bits) | its size (16) | use count (3) | pinned (1) |

Probing. A key's home bucket is given by the top bits of its hash. The key is in that bucket, or in the run of full
buckets that follows it. Probes never wrap around: the array is longer than the number of home buckets.

Growing. Doubling the buckets adds one bit to each home, so the keys of bucket b move to bucket 2b or 2b + 1. They are
moved in place, from the top down, a few with each write. The frontier marks how far that has come:

    0                  frontier           2 * frontier                                 buckets
    | not moved yet    | (vacated)        | moved: homes have the new number of bits   |

Allocating. The arena is filled from the bottom. A freed payload joins the free list of its size, and holds the link to
the next one. A link is an offset plus 1, so that 0 can end the list.

Several loops add or multiply by a boolean where an `if` would be plainer. The processor could not predict those
branches, and each wrong guess costs more than the whole iteration.
"""

from typing import Any

import numpy as np

from ...common.arrays import Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ..jit.bits import GOLDEN, load_int64, store_int64
from ..jit.prefetch import AHEAD, prefetch
from ..jit.simd import copy_words
from .records import HEADER, WORD_BYTES

BYTES_PER_ENTRY = 40  # an entry takes 16 bytes, and the index is about 40% full on average

# The columns of the index.
_KEY, _REF = range(2)

# The fields of a ref.
OFFSET_SHIFT = 20
SIZE_SHIFT = 4
SIZE_MASK = 0xFFFF
PINNED = 0b0001
_ONE_USE = 0b0010
_USES = 0b1110
MISSING = -16  # the ref of a key that is not in the table; its pin and its use count are 0

# The fields of `meta`, the int64 array that holds the table's scalars.
SALT = 0  # mixed into every hash
SHIFT = 1  # there are 2 ** (64 - SHIFT) home buckets
FRONTIER = 2  # 0 unless the index is being doubled
ARENA_END = 3  # no payload lies at or past this offset
PRESENT = 4  # entries that have a payload
ENTRIES = 5
WORDS = 6  # in all payloads
PINNED_ENTRIES = 7
PINNED_WORDS = 8
FREE_LISTS = 9  # meta[FREE_LISTS + size] is the head of the free list of that size

_BUCKETS_MOVED_AT_ONCE = 4096
_CHANCE_BITS = 20


@inlined
def size_of(ref: Any) -> Any:
    """Return the size of a ref's payload in words. That is 0 for `MISSING`."""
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
def _home_of_hash(hashed: Any, shift: Any, frontier: Any) -> Any:
    bucket = np.int64(hashed >> np.uint64(shift))
    not_moved_yet = bucket < 2 * frontier
    return bucket >> np.int64(not_moved_yet)


@inlined
def _home(key: Any, meta: Int64Array) -> Any:
    return _home_of_hash(_hash(key, meta[SALT]), meta[SHIFT], meta[FRONTIER])


@inlined
def _probe(index: Int64Array, key: Any, home: Any) -> Any:
    """Return the bucket that holds the key, or else the empty bucket where it would go."""
    bucket = np.uint64(home)
    while (index[bucket, _KEY] != key) & (index[bucket, _KEY] != 0):
        bucket += np.uint64(1)
    return bucket


@inlined
def _first_empty(index: Int64Array, start: Any) -> Any:
    return np.int64(_probe(index, 0, start))


@kernel
def first_empty_bucket(index: Int64Array, start: int) -> int:
    """Return the first empty bucket from `start` on."""
    return _first_empty(index, start)


@kernel
def advance_frontier(index: Int64Array, meta: Int64Array, buckets: int) -> None:
    """Go on doubling the index: move the frontier down by this many buckets, and rehash the entries that it passes."""
    target = max(meta[FRONTIER] - buckets, 0)
    while meta[FRONTIER] > target:
        start = max(meta[FRONTIER] - _BUCKETS_MOVED_AT_ONCE, target)
        stop = _first_empty(index, meta[FRONTIER])  # probing may have put an entry past the frontier
        taken = np.empty((stop - start + 1, 2), np.int64)
        count = 0
        for old in range(start, stop):
            taken[count, _KEY] = index[old, _KEY]
            taken[count, _REF] = index[old, _REF]
            count += index[old, _KEY] != 0
            index[old, _KEY] = 0

        meta[FRONTIER] = start
        for i in range(count):
            key = taken[i, _KEY]
            bucket = _probe(index, key, _home(key, meta))
            index[bucket, _KEY] = key
            index[bucket, _REF] = taken[i, _REF]


@kernel
def find(index: Int64Array, meta: Int64Array, keys: Int64Array, count_use: bool) -> Int64Array:
    """Return each key's ref, or `MISSING`."""
    salt = meta[SALT]
    shift = meta[SHIFT]
    frontier = meta[FRONTIER]
    refs = np.empty_like(keys)
    for i in range(len(keys)):  # `refs` first holds the home buckets, so that the next loop can prefetch them
        refs[i] = _home_of_hash(_hash(keys[i], salt), shift, frontier)

    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * refs[i + AHEAD])
        bucket = _probe(index, keys[i], refs[i])
        refs[i] = index[bucket, _REF] if index[bucket, _KEY] else MISSING
        if count_use:
            below_most = (index[bucket, _REF] & _USES) != _USES
            index[bucket, _REF] += _ONE_USE * below_most
    return refs


@inlined
def _add_to_totals(meta: Int64Array, ref: Any, sign: int) -> None:
    """Count an entry into the table's totals, or with a `sign` of -1 out of them."""
    size = size_of(ref)
    pinned = ref & PINNED
    meta[PRESENT] += sign * (size > 0)
    meta[ENTRIES] += sign
    meta[WORDS] += sign * size
    meta[PINNED_ENTRIES] += sign * pinned
    meta[PINNED_WORDS] += sign * pinned * size


@inlined
def _allocate(meta: Int64Array, arena: Int32Array, size: Any) -> Any:
    """Return the offset of room for a payload. The caller has made sure that the arena is long enough."""
    offset = meta[FREE_LISTS + size] - 1
    if offset >= 0:
        meta[FREE_LISTS + size] = load_int64(arena, offset)
        for word in (0, size // 2, size - 1):
            prefetch(arena, meta[FREE_LISTS + size] + word)
    else:
        offset = meta[ARENA_END]
        meta[ARENA_END] += size
    return offset


@inlined
def _free_payload(meta: Int64Array, arena: Int32Array, ref: Any) -> None:
    size = size_of(ref)
    if size:
        offset = ref >> OFFSET_SHIFT
        store_int64(arena, offset, meta[FREE_LISTS + size])
        meta[FREE_LISTS + size] = offset + 1


@inlined
def _remove(index: Int64Array, meta: Int64Array, arena: Int32Array, bucket: Any) -> None:
    """Remove an entry, and shift later ones back into the gap, so that no tombstone slows the probes."""
    _add_to_totals(meta, index[bucket, _REF], -1)
    _free_payload(meta, arena, index[bucket, _REF])
    gap = np.int64(bucket)
    later = gap + 1
    while index[later, _KEY] != 0:
        if _home(index[later, _KEY], meta) <= gap:
            index[gap, _KEY] = index[later, _KEY]
            index[gap, _REF] = index[later, _REF]
            gap = later
        later += 1
    index[gap, _KEY] = 0


@kernel
def put(
    index: Int64Array,
    meta: Int64Array,
    arena: Int32Array,
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    known_refs: Int64Array,
    pin_flag: int,
    replace: bool,
    remove_absent: bool,
) -> None:
    """Put records in the table. Without `replace`, keys that it already has are skipped.

    `known_refs` are the keys' current refs, or empty. With them, a payload that keeps its size and its pin is
    overwritten without a probe. With `remove_absent`, an absent record removes its key and is not stored.
    """
    to_probe = np.arange(len(keys))
    count = 0 if len(known_refs) else len(keys)
    for i in range(len(known_refs)):
        size = starts[i + 1] - starts[i] - HEADER
        in_place = (size > 0) & (size_of(known_refs[i]) == size) & ((known_refs[i] & PINNED) == pin_flag)
        to_probe[count] = i
        count += not in_place
        if in_place:
            copy_words(words, starts[i] + HEADER, arena, known_refs[i] >> OFFSET_SHIFT, size)

    for done, i in enumerate(to_probe[:count]):
        if done + AHEAD < count:
            prefetch(index, 2 * _home(keys[to_probe[done + AHEAD]], meta))
        bucket = _probe(index, keys[i], _home(keys[i], meta))
        size = starts[i + 1] - starts[i] - HEADER
        exists = index[bucket, _KEY] != 0
        old_ref = index[bucket, _REF]
        if exists and not replace:
            continue
        if remove_absent and size == 0:
            if exists:
                _remove(index, meta, arena, bucket)
            continue

        if exists:
            _add_to_totals(meta, old_ref, -1)
        if exists and size_of(old_ref) == size:
            offset = old_ref >> OFFSET_SHIFT
        else:
            if exists:
                _free_payload(meta, arena, old_ref)
            offset = _allocate(meta, arena, size)
        uses = old_ref & _USES if exists else 0
        ref = (offset << OFFSET_SHIFT) | (size << SIZE_SHIFT) | uses | pin_flag
        index[bucket, _KEY] = keys[i]
        index[bucket, _REF] = ref
        _add_to_totals(meta, ref, 1)
        copy_words(words, starts[i] + HEADER, arena, offset, size)


@kernel
def set_pins(index: Int64Array, meta: Int64Array, keys: Int64Array, pin_flag: int) -> None:
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(index, 2 * _home(keys[i + AHEAD], meta))
        bucket = _probe(index, keys[i], _home(keys[i], meta))
        if index[bucket, _KEY] != 0:
            _add_to_totals(meta, index[bucket, _REF], -1)
            index[bucket, _REF] = (index[bucket, _REF] & ~PINNED) | pin_flag
            _add_to_totals(meta, index[bucket, _REF], 1)


@inlined
def _is_evictable(index: Int64Array, bucket: Any) -> Any:
    return (index[bucket, _KEY] != 0) & ((index[bucket, _REF] & (PINNED | _USES)) == 0)


@kernel
def evict(index: Int64Array, meta: Int64Array, arena: Int32Array, excess_bytes: int, seed: int) -> None:
    """Evict about `excess_bytes` of the entries that are neither pinned nor used, chosen at random.

    If there are too few of those, halve every use count instead; the caller then calls again. Most IDs occur once, and
    this keeps them from pushing out the IDs that recur.
    """
    evictable_bytes = 1
    for bucket in range(len(index)):
        size = (index[bucket, _REF] >> SIZE_SHIFT) & SIZE_MASK
        evictable_bytes += _is_evictable(index, bucket) * (BYTES_PER_ENTRY + WORD_BYTES * size)

    if evictable_bytes < excess_bytes:
        for bucket in range(len(index)):
            halved_uses = ((index[bucket, _REF] & _USES) >> 1) & _USES
            index[bucket, _REF] = (index[bucket, _REF] & ~_USES) | halved_uses
        return

    # A tenth more than is needed, so that one pass is nearly always enough.
    chance = np.uint64(1.1 * excess_bytes / evictable_bytes * (1 << _CHANCE_BITS) + 1)
    to_chance_bits = np.uint64(64 - _CHANCE_BITS)
    for bucket in range(len(index)):
        # A removal can shift another entry into this bucket, so the bucket is tested again.
        while _is_evictable(index, bucket) & ((_hash(index[bucket, _KEY], seed) >> to_chance_bits) < chance):
            _remove(index, meta, arena, np.uint64(bucket))


@kernel
def copy_entries(
    old_index: Int64Array, old_arena: Int32Array, index: Int64Array, arena: Int32Array, meta: Int64Array
) -> None:
    """Copy every entry and payload into an empty index and arena. `meta` describes the new ones."""
    for old_bucket in range(len(old_index)):
        key = old_index[old_bucket, _KEY]
        ref = old_index[old_bucket, _REF]
        if key != 0:
            offset = _allocate(meta, arena, size_of(ref))
            bucket = _probe(index, key, _home(key, meta))
            copy_words(old_arena, ref >> OFFSET_SHIFT, arena, offset, size_of(ref))
            index[bucket, _KEY] = key
            index[bucket, _REF] = (offset << OFFSET_SHIFT) | (ref & ((1 << OFFSET_SHIFT) - 1))


@kernel
def keys_between(index: Int64Array, meta: Int64Array, lowest: np.uint64, highest: np.uint64) -> Int64Array:
    """Return the keys whose hashes lie between `lowest` and `highest`, both included."""
    start = _home_of_hash(lowest, meta[SHIFT], meta[FRONTIER])
    stop = _first_empty(index, _home_of_hash(highest, meta[SHIFT], meta[FRONTIER]))
    keys = np.empty(stop - start, np.int64)
    count = 0
    for key in index[start:stop, _KEY]:
        if key != 0 and lowest <= _hash(key, meta[SALT]) <= highest:
            keys[count] = key
            count += 1
    return keys[:count]
