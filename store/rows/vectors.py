"""Reading embedding rows, and computing their new records. Only `stamp` changes the table.

An update goes through four stages:

    1. admit   decide which keys get an embedding row, and which go on waiting for `min_count`
    2. stage   copy each embedding row into a new record, all in float32; a new or expired one is initialised
    3. step    let the optimizer change the staged records in place
    4. finish  refuse NaN and infinity, and round the weights of float16 regions
"""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import BoolArray, Float32Array, Int32Array, Int64Array
from ...common.errors import InputError
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.bits import GOLDEN, load_int64, mix, store_int64
from ..jit.float16 import decode_halves, encode_halves
from ..jit.prefetch import prefetch_row
from ..jit.simd import LANES, copy_words, load, sum_lanes
from ..table.probing import OFFSET_SHIFT, size_of
from ..table.records import COUNT_BITS, COUNT_MASK, HEADER, STAMP, Records
from .layout import COUNTS_AT, DIM, HALF, MIN_COUNT, SIZE, Layout
from .stored import StoredRows
from .ttl import idle_time, is_expired


class _Staged(NamedTuple):
    """Records in float32. Record i has `dims[i]` weights at `words[offsets[i]]`; a waiting FID's dim is 0."""

    records: Records
    offsets: Int64Array
    dims: Int64Array


def overflow_error() -> InputError:
    return InputError("A row would overflow, so nothing was changed. Send smaller numbers, as by clipping gradients.")


def read(layout: Layout, stored: StoredRows, offsets: Int64Array, width: int, init_scale: float) -> Float32Array:
    """Return (keys, width) vectors, padded with zeros. `offsets` come from `stored.locate`.

    A key without a live embedding row gets its initial vector, whose standard deviation is `init_scale`.
    """
    return _read(stored.keys, offsets, stored.arena, layout.region_of, layout.table, layout.seed, init_scale, width)


def step(
    layout: Layout,
    stored: StoredRows,
    gradients: Float32Array,
    occurrences: Int64Array,
    init_scale: float,
    rounding_seed: int,
) -> Records:
    """Return the records of distinct keys after one optimizer step.

    `rounding_seed` seeds the stochastic rounding to float16. It must differ from one update to the next.
    """
    staged = _admit_and_stage(layout, stored, occurrences, init_scale)
    layout.optimizer.step(staged.records.words.view(np.float32), staged.offsets, staged.dims, gradients)
    return _finish(layout, staged.records, rounding_seed)


def stamp(layout: Layout, stored: StoredRows, is_live: BoolArray) -> tuple[Int64Array, Int64Array]:
    """Stamp live rows as seen now, in the arena itself. Return their offsets and dims, as an optimizer takes them."""
    return _stamp(*stored, is_live, layout.region_of, layout.table)


def overwrite(layout: Layout, stored: StoredRows, vectors: Float32Array) -> Records:
    """Return the records of distinct keys with these weights and fresh optimizer state, whatever their `min_count`."""
    past_any_min_count = np.full(len(stored.keys), COUNT_MASK + 1)
    staged = _admit_and_stage(layout, stored, past_any_min_count, init_scale=0.0)
    floats = staged.records.words.view(np.float32)
    for dim in np.unique(staged.dims).tolist():
        has_dim = staged.dims == dim
        indices = staged.offsets[has_dim, None] + np.arange(dim + layout.optimizer.state_size(dim))
        floats[indices[:, :dim]] = vectors[has_dim, :dim]
        floats[indices[:, dim:]] = layout.optimizer.initial_state
    return _finish(layout, staged.records, rounding_seed=0)


def _admit_and_stage(layout: Layout, stored: StoredRows, occurrences: Int64Array, init_scale: float) -> _Staged:
    old_offsets, _ = stored.locate(layout)
    regions = layout.table_at(stored.now)
    sizes, waiting_counts = _admit(*stored, layout.region_of, regions, old_offsets, occurrences)
    records = Records.blank(stored.keys, sizes)
    offsets, dims = _stage(
        *records,
        old_offsets,
        stored.arena,
        stored.now,
        layout.region_of,
        regions,
        layout.seed,
        init_scale,
        layout.optimizer.initial_state,
        waiting_counts,
    )
    return _Staged(records, offsets, dims)


def _finish(layout: Layout, staged: Records, rounding_seed: int) -> Records:
    if not _payloads_finite(staged.starts, staged.words):
        raise overflow_error()
    if not layout.has_float16:
        return staged
    sizes = np.where(staged.sizes > STAMP, layout.column(staged.keys, SIZE), STAMP)
    rounded = Records.blank(staged.keys, sizes)
    if not _round_to_float16(*staged, rounded.starts, rounded.words, layout.region_of, layout.table, rounding_seed):
        raise overflow_error()
    return rounded


@inlined
def write_initial_vector(key: Any, seed: int, init_scale: float, floats: Float32Array, to: Any, dim: Any) -> None:
    """Write a key's initial vector to `floats[to : to + dim]`. It depends only on the key and the spec's seed.

    The weights are uniform around 0, with the standard deviation `init_scale`.
    """
    generator_state = mix(np.uint64(key) ^ mix(seed))
    unit = np.float32(init_scale * 3**0.5 / 2**23)
    for j in range(dim):
        draw = np.int64(mix(generator_state + np.uint64(j + 1) * GOLDEN)) >> 40  # from -2^23 to 2^23
        floats[np.uint64(to + j)] = np.float32(draw) * unit


@inlined
def _weight_words(regions: Int64Array, region: Any) -> Any:
    """Return the words that a region's weights take when stored: `dim`, or for float16 half of it, rounded up."""
    return (regions[region, DIM] + regions[region, HALF]) >> regions[region, HALF]


@kernel
def _read(
    keys: Int64Array,
    offsets: Int64Array,
    arena: Int32Array,
    region_of: Int32Array,
    regions: Int64Array,
    seed: int,
    init_scale: float,
    width: int,
) -> Float32Array:
    vectors = np.empty(len(keys) * width, np.float32)
    halves = arena.view(np.uint16)
    for i in range(len(keys)):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        dim = regions[region, DIM]
        prefetch_row(arena, offsets, i, dim)
        if offsets[i] < 0:
            write_initial_vector(keys[i], seed, init_scale, vectors, i * width, dim)
        elif regions[region, HALF]:
            decode_halves(halves, 2 * offsets[i], vectors, i * width, dim)
        else:
            copy_words(arena, offsets[i], vectors, i * width, dim)
        for j in range(dim, width):
            vectors[i * width + j] = 0
    return vectors.reshape(len(keys), width)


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
    """Return the size of each staged record, and the occurrences so far of each key that goes on waiting (else 0)."""
    sizes = np.empty_like(keys)
    waiting_counts = np.zeros_like(keys)
    for i in range(len(keys)):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        count = occurrences[i]
        if size_of(refs[i]) == STAMP:
            stamp_at = refs[i] >> OFFSET_SHIFT
            if not is_expired(regions, region, idle_time(arena, stamp_at, now), waiting=True):
                count += load_int64(arena, stamp_at) & COUNT_MASK
        if offsets[i] < 0 and count < regions[region, MIN_COUNT]:
            sizes[i] = STAMP
            waiting_counts[i] = count
        else:
            sizes[i] = regions[region, SIZE] - _weight_words(regions, region) + regions[region, DIM]
    return sizes, waiting_counts


@kernel
def _stage(
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    old_offsets: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
    seed: int,
    init_scale: float,
    initial_state: float,
    waiting_counts: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    """Fill blank records from the arena, and stamp them with `now`. Return the offset and dim of their weights."""
    floats = words.view(np.float32)
    halves = arena.view(np.uint16)
    offsets = np.empty_like(keys)
    dims = np.zeros_like(keys)
    for i in range(len(keys)):
        at = starts[i] + HEADER + STAMP
        offsets[i] = at
        store_int64(words, at - STAMP, (now << COUNT_BITS) | waiting_counts[i])
        if waiting_counts[i]:
            continue

        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        end = starts[i + 1]
        dim = regions[region, DIM]
        dims[i] = dim
        prefetch_row(arena, old_offsets, i, end - at)
        if old_offsets[i] < 0:
            write_initial_vector(keys[i], seed, init_scale, floats, at, dim)
            counts_size = regions[region, SIZE] - regions[region, COUNTS_AT] if regions[region, COUNTS_AT] else 0
            for j in range(at + dim, end):
                floats[np.uint64(j)] = initial_state if j < end - counts_size else 0
        elif regions[region, HALF]:
            decode_halves(halves, 2 * old_offsets[i], floats, at, dim)
            copy_words(arena, old_offsets[i] + _weight_words(regions, region), words, at + dim, end - at - dim)
        else:
            copy_words(arena, old_offsets[i], words, at, end - at)
    return offsets, dims


@kernel
def _stamp(
    keys: Int64Array,
    refs: Int64Array,
    arena: Int32Array,
    now: int,
    is_live: BoolArray,
    region_of: Int32Array,
    regions: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    offsets = np.full(len(keys), -1)
    dims = np.zeros_like(keys)
    for i in range(len(keys)):
        if is_live[i]:
            stamp_at = refs[i] >> OFFSET_SHIFT
            store_int64(arena, stamp_at, now << COUNT_BITS)
            offsets[i] = stamp_at + STAMP
            dims[i] = regions[np.uint64(region_of[keys[i] >> HASH_BITS]), DIM]
    return offsets, dims


@kernel
def _round_to_float16(
    keys: Int64Array,
    starts: Int64Array,
    words: Int32Array,
    new_starts: Int64Array,
    new_words: Int32Array,
    region_of: Int32Array,
    regions: Int64Array,
    rounding_seed: int,
) -> bool:
    """Copy staged records into blank ones, rounding the weights of float16 regions. Return whether all are in range."""
    floats = words.view(np.float32)
    halves = new_words.view(np.uint16)
    in_range = True
    for i in range(len(keys)):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        source = starts[i] + HEADER
        target = new_starts[i] + HEADER
        if regions[region, HALF] and starts[i + 1] > source + STAMP:
            copy_words(words, source, new_words, target, STAMP)
            source += STAMP
            target += STAMP
            dim = regions[region, DIM]
            weight_words = _weight_words(regions, region)
            new_words[target + weight_words - 1] = 0  # an odd dim leaves half of this word unused
            noise = mix(keys[i]) ^ mix(rounding_seed)
            in_range &= encode_halves(floats, source, halves, 2 * target, dim, noise)
            source += dim
            target += weight_words
        copy_words(words, source, new_words, target, starts[i + 1] - source)
    return in_range


@kernel
def squared_norm(floats: Float32Array) -> float:
    sums = load(floats, 0, 0)  # all lanes 0
    for at in range(0, len(floats), LANES):
        lanes = load(floats, at, min(len(floats) - at, LANES))
        sums = sums + lanes * lanes
    return sum_lanes(sums)


# The next two kernels need no comparison per float. Zero times a finite number is zero, but zero times NaN or infinity
# is NaN, and a sum that has once been NaN stays NaN.


@kernel
def all_finite(floats: Float32Array) -> bool:
    sums = load(floats, 0, 0)  # all lanes 0
    for at in range(0, len(floats), LANES):
        sums = sums + 0 * load(floats, at, min(len(floats) - at, LANES))
    return sum_lanes(sums) == 0


@kernel
def _payloads_finite(starts: Int64Array, words: Int32Array) -> bool:
    sums = load(words, 0, 0)  # all lanes 0
    for i in range(len(starts) - 1):
        for at in range(starts[i] + HEADER + STAMP, starts[i + 1], LANES):
            sums = sums + 0 * load(words, at, starts[i + 1] - at)
    return sum_lanes(sums) == 0
