"""The kernels of the tiered modes. A page is one record, so all that happens to a FID happens at once, in one shard.

A page is an array of 16-bit cells, with a few wide entries, the ways, and then many narrow ones:

    hits, cursor       the hits since the counts were last halved; where to look first for an entry to drop
    marks              one per entry: an 11-bit tag of its FID, then a 5-bit count of its hits, which is 0 when free
    FIDs               the whole FID of each way, in four cells
    entries            a code in two cells if the mode keeps them, weights, and optimizer state

A narrow entry is known by its tag alone. It holds a FID's first few weights; the others stay at their initial values.
"""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ..jit.bits import GOLDEN, mix, store_long
from ..jit.float16 import from_bfloat, to_bfloat
from ..jit.simd import copy_words
from ..rows.stored import fetch_ahead
from ..rows.vectors import initialise, narrow, widen
from ..table.records import COUNT_BITS, HEADER, STAMP

_HITS, _CURSOR, _MARKS = range(3)
_COUNT = 31
_MOST_HITS = 4  # that one update adds to a count, so that a burst cannot take a way
_PROMOTION_MARGIN = 2
_AGEING_HITS_PER_ENTRY = 16
Cells = Any  # a uint16 array


class Shape(NamedTuple):
    """Sizes in weights and floats. `cost` is the cells per number: 1 for float16, 2 for float32."""

    ways: int
    narrow_entries: int
    dim: int
    narrow_dim: int
    state: int
    narrow_state: int
    cost: int
    code_cells: int
    seed: int

    @property
    def words(self) -> int:
        """The size of a page's payload."""
        wide = 5 + self.code_cells + self.cost * (self.dim + self.state)
        thin = 1 + self.code_cells + self.cost * (self.narrow_dim + self.narrow_state)
        return STAMP + (_MARKS + self.ways * wide + self.narrow_entries * thin + 1) // 2


@inlined
def _tag(fid: Any) -> Any:
    return np.uint16(mix(fid) >> np.uint64(48)) & ~np.uint16(_COUNT)


@inlined
def _dims(shape: Shape, entry: Any) -> tuple[Any, Any]:
    return (shape.dim, shape.state) if entry < shape.ways else (shape.narrow_dim, shape.narrow_state)


@inlined
def _gain(shape: Shape, entry: Any) -> Any:
    """A few weights must learn what all would have shared, so their steps count for more."""
    return np.float32(1 if entry < shape.ways else (shape.dim / shape.narrow_dim) ** 0.5)


@inlined
def _fid_at(shape: Shape, page: Any, way: Any) -> Any:
    return page + _MARKS + shape.ways + shape.narrow_entries + 4 * way


@inlined
def _entry_at(shape: Shape, page: Any, entry: Any) -> Any:
    wide = shape.code_cells + shape.cost * (shape.dim + shape.state)
    thin = shape.code_cells + shape.cost * (shape.narrow_dim + shape.narrow_state)
    return _fid_at(shape, page, shape.ways) + min(entry, shape.ways) * wide + max(entry - shape.ways, 0) * thin


@inlined
def _load_bits(cells: Cells, at: Any, count: Any) -> Any:
    bits = np.int64(0)
    for j in range(count):
        bits |= np.int64(cells[np.uint64(at + j)]) << 16 * j
    return bits


@inlined
def _store_bits(cells: Cells, at: Any, count: Any, bits: Any) -> None:
    for j in range(count):
        cells[np.uint64(at + j)] = bits >> 16 * j


@inlined
def _find(shape: Shape, cells: Cells, page: Any, fid: Any) -> Any:
    """Return the FID's entry, or -1."""
    tag, found = _tag(fid), np.int16(-1)
    for way in range(shape.ways):
        if cells[np.uint64(page + _MARKS + way)] & _COUNT and _load_bits(cells, _fid_at(shape, page, way), 4) == fid:
            return way
    for entry in range(shape.narrow_entries):
        differs = np.uint16(cells[np.uint64(page + _MARKS + shape.ways + entry)] - tag - np.uint16(1))
        found = max(found, np.int16(entry) if differs < _COUNT else np.int16(-1))
    return shape.ways + found if found >= 0 else -1


@inlined
def _load(shape: Shape, cells: Cells, at: Any, floats: Float32Array, to: Any, weights: Any, state: Any) -> None:
    if shape.cost == 2:
        for j in range(weights + state):
            floats[np.uint64(to + j)] = np.uint32(_load_bits(cells, at + 2 * j, 2)).view(np.float32)
    else:
        widen(cells, at, floats, to, weights)
        for j in range(weights, weights + state):
            floats[np.uint64(to + j)] = from_bfloat(cells[np.uint64(at + j)])


@inlined
def _store(shape: Shape, cells: Cells, page: Any, entry: Any, floats: Float32Array, start: Any, noise: Any) -> bool:
    (weights, state), at = _dims(shape, entry), _entry_at(shape, page, entry) + shape.code_cells
    if shape.cost == 2:
        for j in range(weights + state):
            _store_bits(cells, at + 2 * j, 2, np.float32(floats[np.uint64(start + j)]).view(np.uint32))
        return True
    for j in range(weights, weights + state):
        cells[np.uint64(at + j)] = to_bfloat(floats[np.uint64(start + j)], mix(noise + np.uint64(j) * GOLDEN))
    return narrow(floats, start, cells, at, weights, noise)


@inlined
def _vector(shape: Shape, cells: Cells, page: Any, entry: Any, fid: Any, scale: float, floats: Any, to: Any) -> None:
    if entry < 0 or entry >= shape.ways:
        initialise(fid, shape.seed, scale, floats, to, shape.dim)
    if entry >= 0:
        weights = _dims(shape, entry)[0]
        _load(shape, cells, _entry_at(shape, page, entry) + shape.code_cells, floats, to, weights, 0)
        for j in range(weights if entry >= shape.ways else 0):
            floats[np.uint64(to + j)] *= _gain(shape, entry)


@kernel
def page_numbers(fids: Int64Array, pages: int, first_key: int) -> Int64Array:
    keys = np.empty_like(fids)
    for i in range(len(fids)):
        keys[i] = first_key + np.int64((mix(fids[i]) & np.uint64(2**32 - 1)) * np.uint64(pages) >> np.uint64(32))
    return keys


@kernel
def read(shape: Shape, fids: Int64Array, offsets: Int64Array, arena: Int32Array, scale: float, width: int) -> Any:
    floats, cells = np.empty(len(fids) * width, np.float32), arena.view(np.uint16)
    for i in range(len(fids)):
        fetch_ahead(arena, offsets, i, 48)
        entry = _find(shape, cells, 2 * offsets[i], fids[i]) if offsets[i] >= 0 else -1
        _vector(shape, cells, 2 * offsets[i], entry, fids[i], scale, floats, i * width)
        for j in range(shape.dim, width):
            floats[i * width + j] = 0
    return floats.reshape(len(fids), width)


@kernel
def read_entries(
    shape: Shape, fids: Int64Array, offsets: Int64Array, arena: Int32Array
) -> tuple[Int64Array, Int64Array]:
    """Return each FID's entry, or -1; and the code that it holds, or 0."""
    entries, codes, cells = np.full_like(fids, -1), np.zeros_like(fids), arena.view(np.uint16)
    for i in range(len(fids)):
        fetch_ahead(arena, offsets, i, 48)
        if offsets[i] >= 0:
            entries[i] = _find(shape, cells, 2 * offsets[i], fids[i])
        if entries[i] >= 0:
            codes[i] = _load_bits(cells, _entry_at(shape, 2 * offsets[i], entries[i]), shape.code_cells)
    return entries, codes


@kernel
def copy_pages(starts: Int64Array, words: Int32Array, offsets: Int64Array, arena: Int32Array, now: int) -> Int64Array:
    """Fill blank records with the live pages, or empty ones. Return where each page's fields start."""
    firsts = starts[:-1] + (HEADER + STAMP)
    for i, at in enumerate(firsts):
        fetch_ahead(arena, offsets, i, starts[i + 1] - at)
        store_long(words, at - STAMP, now << COUNT_BITS)
        if offsets[i] < 0:
            words[at : starts[i + 1]] = 0
        else:
            copy_words(arena, offsets[i], words, at, starts[i + 1] - at)
    return firsts


@inlined
def _weakest(cells: Cells, page: Any, first: Any, count: Any, start: Any) -> Any:
    """Return the entry with the lowest count; of several, the first from `start` on, going round."""
    best = np.int32(2**30)
    for j in range(count):
        after = np.int32(j - start if j >= start else j - start + count)
        best = min(best, np.int32(cells[np.uint64(page + _MARKS + first + j)] & _COUNT) << 16 | after)
    return first + (start + (best & 0xFFFF)) % count


@inlined
def _settle(
    shape: Shape, cells: Cells, page: Any, entry: Any, fid: Any, count: Any, code: Any, row: Any, fresh: float
) -> None:
    """Give an entry to a FID whose vector is in `row`, with fresh optimizer state."""
    weights, state = _dims(shape, entry)
    for j in range(weights + state):
        row[j] = row[j] / _gain(shape, entry) if j < weights else fresh
    _store(shape, cells, page, entry, row, 0, mix(fid))
    _store_bits(cells, _entry_at(shape, page, entry), shape.code_cells, code)
    cells[np.uint64(page + _MARKS + entry)] = _tag(fid) | count
    if entry < shape.ways:
        _store_bits(cells, _fid_at(shape, page, entry), 4, fid)


@inlined
def _free(shape: Shape, cells: Cells, page: Any, entry: Any) -> None:
    cells[np.uint64(page + _MARKS + entry)] = 0
    for at in range(_entry_at(shape, page, entry), _entry_at(shape, page, entry + 1)):
        cells[np.uint64(at)] = 0
    if entry < shape.ways:
        _store_bits(cells, _fid_at(shape, page, entry), 4, 0)


@inlined
def _promote(
    shape: Shape, cells: Cells, page: Any, entry: Any, way: Any, fid: Any, scale: float, fresh: float, rows: Any
) -> None:
    """Swap a narrow entry with a way. The riser keeps its vector, so no prediction for it jumps."""
    marks, other = page + _MARKS, _load_bits(cells, _fid_at(shape, page, way), 4)
    count, other_count = cells[np.uint64(marks + entry)] & _COUNT, cells[np.uint64(marks + way)] & _COUNT
    code = _load_bits(cells, _entry_at(shape, page, entry), shape.code_cells)
    other_code = _load_bits(cells, _entry_at(shape, page, way), shape.code_cells)
    _vector(shape, cells, page, entry, fid, scale, rows[0], 0)
    _vector(shape, cells, page, way, other, scale, rows[1], 0)
    _free(shape, cells, page, entry)
    _settle(shape, cells, page, way, fid, count, code, rows[0], fresh)
    if other_count and _find(shape, cells, page, other) < 0:
        _settle(shape, cells, page, entry, other, other_count, other_code, rows[1], fresh)


@kernel
def admit(
    shape: Shape,
    words: Int32Array,
    firsts: Int64Array,
    fids: Int64Array,
    codes: Int64Array,
    occurrences: Int64Array,
    scale: float,
    fresh: float,
) -> Int64Array:
    """Count the hits of distinct FIDs, and move them in and up. Return each one's place: page << 16 | entry, or -1."""
    cells, entries = words.view(np.uint16), shape.ways + shape.narrow_entries
    rows = np.empty(shape.dim + shape.state, np.float32), np.empty(shape.dim + shape.state, np.float32)
    for i, fid in enumerate(fids):
        page, hits = 2 * firsts[i], min(occurrences[i], _MOST_HITS)
        marks = page + _MARKS
        cells[page + _HITS] += hits
        if cells[page + _HITS] >= _AGEING_HITS_PER_ENTRY * entries:
            cells[page + _HITS] = 0
            for at in range(marks, marks + entries):
                cells[at] -= (cells[at] & _COUNT) >> 1

        entry = _find(shape, cells, page, fid)
        way = entry if 0 <= entry < shape.ways else _weakest(cells, page, 0, shape.ways, 0)
        way_count = cells[marks + way] & _COUNT
        if entry >= 0:
            cells[marks + entry] += min(hits, _COUNT - (cells[marks + entry] & _COUNT))
            if _load_bits(cells, _entry_at(shape, page, entry), shape.code_cells) == 0:
                _store_bits(cells, _entry_at(shape, page, entry), shape.code_cells, codes[i])
            if entry != way and cells[marks + entry] & _COUNT >= way_count + _PROMOTION_MARGIN:
                _promote(shape, cells, page, entry, way, fid, scale, fresh, rows)
            continue
        entry = way
        if way_count:
            entry = _weakest(cells, page, shape.ways, shape.narrow_entries, cells[page + _CURSOR])
            cells[page + _CURSOR] = (entry - shape.ways + 1) % shape.narrow_entries
        if cells[marks + entry] & _COUNT > hits:
            cells[marks + entry] -= hits
        else:
            initialise(fid, shape.seed, scale, rows[0], 0, shape.dim)
            _settle(shape, cells, page, entry, fid, hits, codes[i], rows[0], fresh)

    places = np.empty_like(fids)  # only now, since a later FID may have moved an earlier one
    for i, fid in enumerate(fids):
        entry = _find(shape, cells, 2 * firsts[i], fid)
        places[i] = 2 * firsts[i] << 16 | entry if entry >= 0 else -1
    return places


@kernel
def unpack(
    shape: Shape, words: Int32Array, places: Int64Array, gradients: Float32Array
) -> tuple[Any, Int64Array, Int64Array]:
    """Return the entries as float32 rows for an optimizer, with their starts and dims. Scale the gradients to match."""
    cells, starts, dims, size = words.view(np.uint16), np.empty_like(places), np.zeros_like(places), 0
    floats = np.empty(len(places) * (shape.dim + shape.state), np.float32)
    for i, place in enumerate(places):
        starts[i], entry = size, place & 0xFFFF
        if place >= 0:
            dims[i], state = _dims(shape, entry)
            _load(shape, cells, _entry_at(shape, place >> 16, entry) + shape.code_cells, floats, size, dims[i], state)
            size += dims[i] + state
            for j in range(dims[i] if entry >= shape.ways else 0):
                gradients[i, j] *= _gain(shape, entry)
    return floats[:size], starts, dims


@kernel
def pack(
    shape: Shape, words: Int32Array, places: Int64Array, floats: Float32Array, starts: Int64Array, noise: int
) -> bool:
    """Put `unpack`'s rows back. Return whether every weight fits."""
    cells, fits = words.view(np.uint16), True
    for i, place in enumerate(places):
        if place >= 0:
            page, entry = place >> 16, place & 0xFFFF
            own_noise = mix(mix(noise) + np.uint64(cells[page + _MARKS + entry]))
            fits &= _store(shape, cells, page, entry, floats, starts[i], own_noise)
    return fits


@kernel
def erase(shape: Shape, words: Int32Array, firsts: Int64Array, fids: Int64Array) -> int:
    cells, erased = words.view(np.uint16), 0
    for i, fid in enumerate(fids):
        entry = _find(shape, cells, 2 * firsts[i], fid)
        erased += entry >= 0
        while entry >= 0:  # a FID in a way may have its tag among the narrow entries too
            _free(shape, cells, 2 * firsts[i], entry)
            entry = _find(shape, cells, 2 * firsts[i], fid)
    return erased
