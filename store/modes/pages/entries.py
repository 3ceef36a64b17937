"""Finding, reading and writing one entry of a page. The package's docstring draws the layout.

Throughout, `halfwords` is an array that holds pages, and `page` is the index in it of one page's first field.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....common.arrays import Float32Array
from ....common.jit import inlined
from ...jit.bits import GOLDEN, mix
from ...jit.float16 import decode_halves, encode_halves, from_bfloat, to_bfloat
from ...rows.vectors import write_initial_vector
from ...table.records import STAMP

Halfwords = NDArray[np.uint16]

HITS, CURSOR, DESCRIPTORS = range(3)  # the first fields of a page
HIT_COUNT_MASK = 0b11111  # in a descriptor; it is also the highest count
FID_HALFWORDS = 4
CODE_HALFWORDS = 2

# An entry's address is `page << ENTRY_BITS | entry`, or -1 for no entry.
ENTRY_BITS = 16
ENTRY_MASK = (1 << ENTRY_BITS) - 1


class PageShape(NamedTuple):
    """The sizes that all pages of a pool have."""

    wide_entries: int
    narrow_entries: int
    dim: int
    narrow_dim: int
    state_size: int  # floats of optimizer state in a wide entry
    narrow_state_size: int
    float_halfwords: int  # 2 for float32; 1 for float16 weights and bfloat16 state
    code_halfwords: int  # 0 if the mode keeps no codes
    seed: int  # of the initial vectors

    @property
    def words(self) -> int:
        """The size of a page's payload."""
        wide = 1 + FID_HALFWORDS + self.code_halfwords + self.float_halfwords * (self.dim + self.state_size)
        narrow = 1 + self.code_halfwords + self.float_halfwords * (self.narrow_dim + self.narrow_state_size)
        halfwords = DESCRIPTORS + self.wide_entries * wide + self.narrow_entries * narrow
        return STAMP + (halfwords + 1) // 2


@inlined
def tag_of(fid: Any) -> Any:
    """Return a FID's descriptor with a hit count of 0."""
    return np.uint16(mix(fid) >> np.uint64(48)) & ~np.uint16(HIT_COUNT_MASK)


@inlined
def hit_count(halfwords: Halfwords, page: Any, entry: Any) -> Any:
    return halfwords[np.uint64(page + DESCRIPTORS + entry)] & HIT_COUNT_MASK


@inlined
def entry_sizes(shape: PageShape, entry: Any) -> tuple[Any, Any]:
    """Return the number of an entry's weights, and of its floats of optimizer state."""
    if entry < shape.wide_entries:
        return shape.dim, shape.state_size
    return shape.narrow_dim, shape.narrow_state_size


@inlined
def gain(shape: PageShape, entry: Any) -> Any:
    """Return the factor from an entry's stored weights to its vector.

    The few weights of a narrow entry have to learn what `dim` weights would have shared, so each counts for more.
    """
    return np.float32(1 if entry < shape.wide_entries else (shape.dim / shape.narrow_dim) ** 0.5)


@inlined
def _fid_at(shape: PageShape, page: Any, wide_entry: Any) -> Any:
    return page + DESCRIPTORS + shape.wide_entries + shape.narrow_entries + FID_HALFWORDS * wide_entry


@inlined
def _entry_at(shape: PageShape, page: Any, entry: Any) -> Any:
    wide_size = shape.code_halfwords + shape.float_halfwords * (shape.dim + shape.state_size)
    narrow_size = shape.code_halfwords + shape.float_halfwords * (shape.narrow_dim + shape.narrow_state_size)
    wide_before = min(entry, shape.wide_entries)
    narrow_before = max(entry - shape.wide_entries, 0)
    return _fid_at(shape, page, shape.wide_entries) + wide_before * wide_size + narrow_before * narrow_size


@inlined
def _load_integer(halfwords: Halfwords, at: Any, size: Any) -> Any:
    value = np.int64(0)
    for j in range(size):
        value |= np.int64(halfwords[np.uint64(at + j)]) << (16 * j)
    return value


@inlined
def _store_integer(halfwords: Halfwords, at: Any, size: Any, value: Any) -> None:
    for j in range(size):
        halfwords[np.uint64(at + j)] = value >> (16 * j)


@inlined
def load_fid(shape: PageShape, halfwords: Halfwords, page: Any, wide_entry: Any) -> Any:
    return _load_integer(halfwords, _fid_at(shape, page, wide_entry), FID_HALFWORDS)


@inlined
def store_fid(shape: PageShape, halfwords: Halfwords, page: Any, wide_entry: Any, fid: Any) -> None:
    _store_integer(halfwords, _fid_at(shape, page, wide_entry), FID_HALFWORDS, fid)


@inlined
def load_code(shape: PageShape, halfwords: Halfwords, page: Any, entry: Any) -> Any:
    return _load_integer(halfwords, _entry_at(shape, page, entry), shape.code_halfwords)


@inlined
def store_code(shape: PageShape, halfwords: Halfwords, page: Any, entry: Any, code: Any) -> None:
    _store_integer(halfwords, _entry_at(shape, page, entry), shape.code_halfwords, code)


@inlined
def find_entry(shape: PageShape, halfwords: Halfwords, page: Any, fid: Any) -> Any:
    """Return the wide entry that has the FID, or else the last narrow entry that has its tag, or else -1."""
    for entry in range(shape.wide_entries):
        if hit_count(halfwords, page, entry) and load_fid(shape, halfwords, page, entry) == fid:
            return entry

    # This loop is in 16-bit arithmetic and has no early exit, so that it vectorises.
    tag = tag_of(fid)
    found = np.int16(-1)
    for narrow in range(shape.narrow_entries):
        descriptor = halfwords[np.uint64(page + DESCRIPTORS + shape.wide_entries + narrow)]
        # The tag matches and the count is not 0 exactly when the descriptor is between tag + 1 and tag + 31.
        matches = np.uint16(descriptor - tag - np.uint16(1)) < HIT_COUNT_MASK
        found = max(found, np.int16(narrow) if matches else np.int16(-1))
    return shape.wide_entries + found if found >= 0 else -1


@inlined
def load_floats(
    shape: PageShape, halfwords: Halfwords, page: Any, entry: Any, floats: Float32Array, to: Any, with_state: bool
) -> None:
    """Copy an entry's weights, and perhaps then its optimizer state, to `floats[to:]`."""
    dim, state_size = entry_sizes(shape, entry)
    count = dim + state_size if with_state else dim
    at = _entry_at(shape, page, entry) + shape.code_halfwords
    if shape.float_halfwords == 2:
        for j in range(count):
            floats[np.uint64(to + j)] = np.uint32(_load_integer(halfwords, at + 2 * j, 2)).view(np.float32)
    else:
        decode_halves(halfwords, at, floats, to, dim)
        for j in range(dim, count):
            floats[np.uint64(to + j)] = from_bfloat(halfwords[np.uint64(at + j)])


@inlined
def store_floats(
    shape: PageShape, halfwords: Halfwords, page: Any, entry: Any, floats: Float32Array, start: Any, noise: Any
) -> bool:
    """Set an entry's weights and optimizer state from `floats[start:]`. Return whether the weights are in range."""
    dim, state_size = entry_sizes(shape, entry)
    at = _entry_at(shape, page, entry) + shape.code_halfwords
    if shape.float_halfwords == 2:
        for j in range(dim + state_size):
            _store_integer(halfwords, at + 2 * j, 2, np.float32(floats[np.uint64(start + j)]).view(np.uint32))
        return True
    for j in range(dim, dim + state_size):
        halfwords[np.uint64(at + j)] = to_bfloat(floats[np.uint64(start + j)], mix(noise + np.uint64(j) * GOLDEN))
    return encode_halves(floats, start, halfwords, at, dim, noise)


@inlined
def load_vector(
    shape: PageShape, halfwords: Halfwords, page: Any, entry: Any, fid: Any, init_scale: float, floats: Any, to: Any
) -> None:
    """Write a FID's vector to `floats[to : to + dim]`. `entry` is the FID's, or -1."""
    is_narrow = entry >= shape.wide_entries
    if entry < 0 or is_narrow:
        write_initial_vector(fid, shape.seed, init_scale, floats, to, shape.dim)
    if entry >= 0:
        load_floats(shape, halfwords, page, entry, floats, to, with_state=False)
    if is_narrow:
        for j in range(shape.narrow_dim):
            floats[np.uint64(to + j)] *= gain(shape, entry)


@inlined
def free_entry(shape: PageShape, halfwords: Halfwords, page: Any, entry: Any) -> None:
    """Overwrite all of an entry with zeros, so that nothing of an erased FID is left."""
    halfwords[np.uint64(page + DESCRIPTORS + entry)] = 0
    for at in range(_entry_at(shape, page, entry), _entry_at(shape, page, entry + 1)):
        halfwords[np.uint64(at)] = 0
    if entry < shape.wide_entries:
        store_fid(shape, halfwords, page, entry, 0)
