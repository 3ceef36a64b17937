"""The arithmetic of rows: reading vectors, and computing the records that an update would leave. It changes nothing."""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Int32Array, Int64Array
from ...common.errors import InputError
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.bits import GOLDEN, load_long, mix, store_long
from ..jit.float16 import LARGEST_HALF, from_half, to_half
from ..jit.simd import LANES, copy_words, load, total
from ..table.probing import OFFSET_SHIFT, size_of
from ..table.records import COUNT_BITS, HEADER, STAMP, Records
from .layout import COUNTS_AT, DIM, HALF, MIN_COUNT, SIZE, WAITING_TTL, Layout
from .stored import StoredRows, age, fetch_ahead


def overflow() -> InputError:
    return InputError("A row would overflow, so nothing was changed. Send smaller numbers, as by clipping gradients.")


def read(layout: Layout, view: StoredRows, offsets: Int64Array, width: int, scale: float) -> Float32Array:
    """Return (keys, width) vectors, given `view.locate`'s offsets. `scale` is that of the initial ones."""
    return _read(view.keys, offsets, view.arena, layout.region_of, layout.table, layout.seed, scale, width)


def step(
    layout: Layout,
    view: StoredRows,
    gradients: Float32Array,
    occurrences: Int64Array,
    scale: float,
    noise: int,
) -> Records:
    """Return the records of distinct keys after one optimizer step.

    `noise` seeds the rounding to float16. It must differ from one update to the next.
    """
    records, starts, dims = _staged(layout, view, occurrences, scale)
    layout.optimizer.step(records.words.view(np.float32), starts, dims, gradients)
    return _finished(layout, records, noise)


def overwrite(layout: Layout, view: StoredRows, vectors: Float32Array) -> Records:
    """Return the keys' records with these weights and fresh optimizer state."""
    records, starts, dims = _staged(layout, view, np.full(len(view.keys), 1 << COUNT_BITS), 0.0)
    floats = records.words.view(np.float32)
    for dim in np.unique(dims).tolist():
        alike = dims == dim
        places = starts[alike, None] + np.arange(dim + layout.optimizer.state_size(dim))
        floats[places[:, :dim]], floats[places[:, dim:]] = vectors[alike, :dim], layout.optimizer.initial_state
    return _finished(layout, records, 0)


def _staged(
    layout: Layout, view: StoredRows, occurrences: Int64Array, scale: float
) -> tuple[Records, Int64Array, Int64Array]:
    """Return the records before the step, all in float32; where each one's weights start; and how many it has."""
    offsets, regions = view.locate(layout)[0], (layout.region_of, layout.table_at(view.now))
    sizes, tallies = _admit(*view, *regions, offsets, occurrences)
    records, fresh = Records.blank(view.keys, sizes), (layout.seed, scale, layout.optimizer.initial_state)
    return records, *_stage(*records, offsets, view.arena, view.now, *regions, *fresh, tallies)


def _finished(layout: Layout, records: Records, noise: int) -> Records:
    if not _payloads_finite(records.starts, records.words):
        raise overflow()
    if not layout.halved:
        return records
    packed = Records.blank(records.keys, np.where(records.sizes > STAMP, layout.column(records.keys, SIZE), STAMP))
    if not _halve(*records, packed.starts, packed.words, layout.region_of, layout.table, noise):
        raise overflow()
    return packed


@inlined
def initialise(key: Any, seed: int, scale: float, floats: Float32Array, at: Any, dim: Any) -> None:
    """Write a key's initial vector: uniform, with standard deviation `scale`."""
    state, unit = mix(np.uint64(key) ^ mix(seed)), np.float32(scale * 3**0.5 / 2**23)
    for j in range(dim):
        draw = np.int64(mix(state + np.uint64(j + 1) * GOLDEN)) >> 40
        floats[np.uint64(at + j)] = np.float32(draw) * unit


@inlined
def _weight_words(regions: Int64Array, region: Any) -> Any:
    return (regions[region, DIM] + regions[region, HALF]) >> regions[region, HALF]


@inlined
def widen(halves: Any, start: Any, floats: Float32Array, at: Any, count: Any) -> None:
    for j in range(count):
        floats[np.uint64(at + j)] = from_half(halves[np.uint64(start + j)])


@inlined
def narrow(floats: Float32Array, at: Any, halves: Any, start: Any, count: Any, noise: Any) -> bool:
    """Return whether all fit."""
    too_large = 0
    for j in range(count):
        value = floats[np.uint64(at + j)]
        too_large += abs(value) > LARGEST_HALF
        halves[np.uint64(start + j)] = to_half(value, mix(noise + np.uint64(j) * GOLDEN))
    return too_large == 0


@kernel
def _read(
    keys: Int64Array,
    offsets: Int64Array,
    arena: Int32Array,
    region_of: Int32Array,
    regions: Int64Array,
    seed: int,
    scale: float,
    width: int,
) -> Float32Array:
    floats = np.empty(len(keys) * width, np.float32)
    halves = arena.view(np.uint16)
    for i in range(len(keys)):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        dim = regions[region, DIM]
        fetch_ahead(arena, offsets, i, dim)
        if offsets[i] < 0:
            initialise(keys[i], seed, scale, floats, i * width, dim)
        elif regions[region, HALF]:
            widen(halves, 2 * offsets[i], floats, i * width, dim)
        else:
            copy_words(arena, offsets[i], floats, i * width, dim)
        for j in range(dim, width):
            floats[i * width + j] = 0
    return floats.reshape(len(keys), width)


@kernel
def _admit(
    keys: Int64Array,
    refs: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
    offsets: Int64Array,
    occurrences: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    """Return the size of each staged record, and the occurrences so far of a FID that goes on waiting, or else 0."""
    sizes, tallies = np.empty_like(keys), np.zeros_like(keys)
    for i in range(len(keys)):
        region, tally = np.uint64(region_of[keys[i] >> HASH_BITS]), occurrences[i]
        if size_of(refs[i]) == STAMP and age(arena, refs[i], now) < regions[region, WAITING_TTL]:
            tally += load_long(arena, refs[i] >> OFFSET_SHIFT) & ((1 << COUNT_BITS) - 1)
        if offsets[i] < 0 and tally < regions[region, MIN_COUNT]:
            sizes[i], tallies[i] = STAMP, tally
        else:
            sizes[i] = regions[region, SIZE] - _weight_words(regions, region) + regions[region, DIM]
    return sizes, tallies


@kernel
def _stage(
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    offsets: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
    seed: int,
    scale: float,
    initial_state: float,
    tallies: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    floats, halves = words.view(np.float32), arena.view(np.uint16)
    firsts, dims = np.empty_like(keys), np.zeros_like(keys)
    for i in range(len(keys)):
        at = firsts[i] = starts[i] + HEADER + STAMP
        store_long(words, at - STAMP, now << COUNT_BITS | tallies[i])
        if tallies[i]:
            continue
        region, end = np.uint64(region_of[keys[i] >> HASH_BITS]), starts[i + 1]
        dim = dims[i] = regions[region, DIM]
        fetch_ahead(arena, offsets, i, end - at)
        if offsets[i] < 0:
            initialise(keys[i], seed, scale, floats, at, dim)
            counts = regions[region, SIZE] - regions[region, COUNTS_AT] if regions[region, COUNTS_AT] else 0
            for j in range(at + dim, end):
                floats[np.uint64(j)] = initial_state if j < end - counts else 0
        elif regions[region, HALF]:
            widen(halves, 2 * offsets[i], floats, at, dim)
            copy_words(arena, offsets[i] + _weight_words(regions, region), words, at + dim, end - at - dim)
        else:
            copy_words(arena, offsets[i], words, at, end - at)
    return firsts, dims


@kernel
def _halve(
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    new_starts: Int64Array,
    new_words: Int32Array,
    region_of: Int32Array,
    regions: Int64Array,
    noise: int,
) -> bool:
    """Copy staged records into their stored form. Return whether every weight fits."""
    floats, halves, fits = words.view(np.float32), new_words.view(np.uint16), True
    for i in range(len(keys)):
        region, at, to = np.uint64(region_of[keys[i] >> HASH_BITS]), starts[i] + HEADER, new_starts[i] + HEADER
        if regions[region, HALF] and starts[i + 1] > at + STAMP:
            copy_words(words, at, new_words, to, STAMP)
            dim, weight_words = regions[region, DIM], _weight_words(regions, region)
            new_words[to + STAMP + weight_words - 1] = 0
            fits &= narrow(floats, at + STAMP, halves, 2 * (to + STAMP), dim, mix(keys[i]) ^ mix(noise))
            at, to = at + STAMP + dim, to + STAMP + weight_words
        copy_words(words, at, new_words, to, starts[i + 1] - at)
    return fits


@kernel
def all_finite(floats: Float32Array) -> bool:
    """NaN or infinity times zero is NaN, and stays so in a sum."""
    zeros = load(floats, 0, 0)
    for at in range(0, len(floats), LANES):
        zeros = zeros + 0 * load(floats, at, min(len(floats) - at, LANES))
    return total(zeros) == 0


@kernel
def _payloads_finite(starts: Int64Array, words: Int32Array) -> bool:
    zeros = load(words, 0, 0)
    for i in range(len(starts) - 1):
        for at in range(starts[i] + HEADER + STAMP, starts[i + 1], LANES):
            zeros = zeros + 0 * load(words, at, starts[i + 1] - at)
    return total(zeros) == 0
