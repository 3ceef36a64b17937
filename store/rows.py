"""The arithmetic of rows: reading vectors, and computing the records that an update would leave. It changes nothing."""

from typing import Any, NamedTuple

import numpy as np

from ..featurizer.arrays import Float32Array, Int32Array, Int64Array, inlined, kernel
from ..featurizer.errors import InputError
from ..featurizer.hashing import HASH_BITS
from .bits import AHEAD, GOLDEN, copy_words, load_long, mix, prefetch, store_long
from .layout import COUNTS_AT, DIM, MIN_COUNT, SIZE, TTL, WAITING_TTL, Layout
from .records import COUNT_BITS, HEADER, STAMP, Records
from .table import OFFSET_SHIFT, size_of

RENEW_AFTER = 10  # a lookup renews a row once a tenth of its ttl has passed


class View(NamedTuple):
    """Where the records of some keys lie at one moment."""

    keys: Int64Array
    refs: Int64Array
    arena: Int32Array
    now: int


class Merged(NamedTuple):
    """Keys without their repeats. `keys[places]` gives the original ones back."""

    keys: Int64Array
    places: Int32Array
    occurrences: Int64Array


def merge(keys: Int64Array) -> Merged:
    return Merged(*_merge(keys))


def read(layout: Layout, view: View) -> tuple[Float32Array, Int64Array]:
    """Return each key's vector, and the keys whose rows are due for renewal."""
    vectors = np.empty((len(view.keys), layout.width), np.float32)
    due = _read(*view, layout.region_of, layout.table, layout.seed, layout.init_scale, vectors.reshape(-1))
    return vectors, due


def step(layout: Layout, view: View, merged: Merged, gradients: Float32Array) -> Records:
    """Return the merged keys' records after one optimizer step on the sum of each key's gradients."""
    summed = _sum(gradients, merged.places, len(merged.keys))
    sizes, tallies = _admit(*view, layout.region_of, layout.table, merged.occurrences)
    records, offsets, dims = _staged(layout, view, sizes, tallies)
    layout.optimizer.step(records.words.view(np.float32), offsets, dims, summed)
    if not (_all_finite(summed.reshape(-1).view(np.int32)) and _payloads_finite(records.starts, records.words)):
        if not np.isfinite(gradients).all():
            raise InputError("The gradients hold NaN or infinity. Nothing was changed.")
        raise InputError("The gradients are so large that a row would overflow. Nothing was changed; clip them.")
    return records


def overwrite(layout: Layout, view: View, vectors: Float32Array) -> Records:
    """Return the keys' records with these weights and fresh optimizer state."""
    _, tallies = _admit(*view, layout.region_of, layout.table, np.ones_like(view.keys))
    records, offsets, dims = _staged(layout, view, layout.column(view.keys, SIZE), tallies)
    floats = records.words.view(np.float32)
    for dim in np.unique(dims).tolist():
        alike = dims == dim
        places = offsets[alike, None] + np.arange(dim + layout.optimizer.state_size(dim))
        floats[places[:, :dim]], floats[places[:, dim:]] = vectors[alike, :dim], layout.optimizer.initial_state
    return records


def _staged(
    layout: Layout, view: View, sizes: Int64Array, tallies: Int64Array
) -> tuple[Records, Int64Array, Int64Array]:
    records, fresh = Records.blank(view.keys, sizes), (layout.seed, layout.init_scale, layout.optimizer.initial_state)
    return records, *_stage(*view, layout.region_of, layout.table, *fresh, tallies, records.starts, records.words)


@kernel
def _merge(keys: Int64Array) -> tuple[Int64Array, Int32Array, Int64Array]:
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    known = np.full(1 << bits, -1, np.int32)
    distinct, occurrences, places = np.empty_like(keys), np.empty_like(keys), np.empty(len(keys), np.int32)
    count = 0
    for i, key in enumerate(keys):
        at = mix(key) >> np.uint64(64 - bits)
        while known[at] >= 0 and distinct[np.uint64(known[at])] != key:
            at = (at + np.uint64(1)) & np.uint64(len(known) - 1)
        if known[at] < 0:
            known[at], distinct[count], occurrences[count] = count, key, 0
            count += 1
        places[i] = known[at]
        occurrences[np.uint64(known[at])] += 1
    return distinct[:count], places, occurrences[:count]


@kernel
def _sum(gradients: Float32Array, places: Int32Array, count: int) -> Float32Array:
    summed = np.zeros((count, gradients.shape[1]), np.float32)
    for i in range(len(places)):
        place = np.uint64(places[i])
        for j in range(gradients.shape[1]):
            summed[place, j] += gradients[i, j]
    return summed


@inlined
def _initialise(key: Any, seed: int, scale: float, floats: Float32Array, at: Any, dim: Any) -> None:
    """Write a key's initial vector: uniform, with standard deviation `scale`."""
    state, unit = mix(np.uint64(key) ^ mix(seed)), np.float32(scale * 3**0.5 / 2**23)
    for j in range(dim):
        draw = np.int64(mix(state + np.uint64(j + 1) * GOLDEN)) >> 40
        floats[np.uint64(at + j)] = np.float32(draw) * unit


@inlined
def age(arena: Int32Array, ref: Any, now: int) -> Any:
    return now - (load_long(arena, ref >> OFFSET_SHIFT) >> COUNT_BITS)


@inlined
def _fetch_ahead(arena: Int32Array, refs: Int64Array, i: int) -> None:
    if i + AHEAD < len(refs):
        ref = refs[i + AHEAD]
        prefetch(arena, ref >> OFFSET_SHIFT)
        prefetch(arena, (ref >> OFFSET_SHIFT) + size_of(ref) - 1)


@kernel
def _read(
    keys: Int64Array,
    refs: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
    seed: int,
    scale: float,
    vectors: Float32Array,
) -> Int64Array:
    words, width = vectors.view(np.int32), len(vectors) // max(len(keys), 1)
    due, count = np.empty_like(keys), 0
    for i in range(len(keys)):
        _fetch_ahead(arena, refs, i)
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        dim, ttl = regions[region, DIM], regions[region, TTL]
        idle = age(arena, refs[i], now) if size_of(refs[i]) > STAMP else ttl
        if idle < ttl:
            copy_words(arena, (refs[i] >> OFFSET_SHIFT) + STAMP, words, i * width, dim)
            if idle * RENEW_AFTER > ttl:
                due[count] = keys[i]
                count += 1
        else:
            _initialise(keys[i], seed, scale, vectors, i * width, dim)
        for j in range(dim, width):
            vectors[i * width + j] = 0
    return due[:count]


@kernel
def _admit(
    keys: Int64Array,
    refs: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
    occurrences: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    """Return the size of each new record, and its FID's occurrences so far: 0 for one that has a live row."""
    sizes, tallies = np.empty_like(keys), np.zeros_like(keys)
    for i in range(len(keys)):
        _fetch_ahead(arena, refs, i)
        region, size = region_of[keys[i] >> HASH_BITS], size_of(refs[i])
        if size <= STAMP or age(arena, refs[i], now) >= regions[region, TTL]:
            tallies[i] = occurrences[i]
            if size == STAMP and age(arena, refs[i], now) < regions[region, WAITING_TTL]:
                tallies[i] += load_long(arena, refs[i] >> OFFSET_SHIFT) & ((1 << COUNT_BITS) - 1)
        sizes[i] = STAMP if 0 < tallies[i] < regions[region, MIN_COUNT] else regions[region, SIZE]
    return sizes, tallies


@kernel
def _stage(
    keys: Int64Array,
    refs: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
    seed: int,
    scale: float,
    initial_state: float,
    tallies: Int64Array,
    starts: Int64Array,
    words: Int32Array,
) -> tuple[Int64Array, Int64Array]:
    """Fill the records as they are before the step. Return where each one's weights start, and how many there are."""
    floats, offsets, dims = words.view(np.float32), np.empty_like(keys), np.zeros_like(keys)
    for i in range(len(keys)):
        at = offsets[i] = starts[i] + HEADER + STAMP
        waiting = starts[i + 1] == at
        store_long(words, at - STAMP, now << COUNT_BITS | tallies[i] * waiting)
        if waiting:
            continue
        region = region_of[keys[i] >> HASH_BITS]
        dims[i] = regions[region, DIM]
        if tallies[i] == 0:
            copy_words(arena, (refs[i] >> OFFSET_SHIFT) + STAMP, words, at, starts[i + 1] - at)
        else:
            _initialise(keys[i], seed, scale, floats, at, dims[i])
            state_ends = at - STAMP + (regions[region, COUNTS_AT] or regions[region, SIZE])
            for j in range(at + dims[i], starts[i + 1]):
                floats[np.uint64(j)] = initial_state if j < state_ends else 0
    return offsets, dims


@inlined
def _count_not_finite(words: Int32Array, start: Any, stop: Any) -> Any:
    count = 0
    for j in range(stop - start):
        count += words[np.uint64(start + j)] & 0x7F800000 == 0x7F800000
    return count


@kernel
def _all_finite(words: Int32Array) -> bool:
    return _count_not_finite(words, 0, len(words)) == 0


@kernel
def _payloads_finite(starts: Int64Array, words: Int32Array) -> bool:
    count = 0
    for i in range(len(starts) - 1):
        count += _count_not_finite(words, starts[i] + HEADER + STAMP, starts[i + 1])
    return count == 0
