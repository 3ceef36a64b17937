"""Changing pages. An update or an erase works on copies of them, which then become the new records."""

import numpy as np

from ....common.arrays import Float32Array, Int32Array, Int64Array
from ....common.jit import kernel
from ...jit.bits import mix, store_int64
from ...jit.prefetch import prefetch_row
from ...jit.simd import copy_words
from ...table.records import COUNT_BITS, HEADER, STAMP
from .entries import (
    DESCRIPTORS,
    ENTRY_BITS,
    ENTRY_MASK,
    PageShape,
    entry_sizes,
    find_entry,
    free_entry,
    gain,
    load_floats,
    store_floats,
)


@kernel
def copy_pages(
    starts: Int64Array, words: Int32Array, old_offsets: Int64Array, arena: Int32Array, now: int
) -> Int64Array:
    """Fill blank records with pages from the arena, stamped with `now`. Return each page's offset in `words`.

    An old offset of -1 gives an empty page.
    """
    offsets = starts[:-1] + (HEADER + STAMP)
    for i, at in enumerate(offsets):
        end = starts[i + 1]
        prefetch_row(arena, old_offsets, i, end - at)
        store_int64(words, at - STAMP, now << COUNT_BITS)
        if old_offsets[i] < 0:
            words[at:end] = 0
        else:
            copy_words(arena, old_offsets[i], words, at, end - at)
    return offsets


@kernel
def unpack_entries(
    shape: PageShape, words: Int32Array, addresses: Int64Array, gradients: Float32Array
) -> tuple[Float32Array, Int64Array, Int64Array]:
    """Return the entries as the `floats`, `offsets` and `dims` that `Optimizer.step` takes.

    The gradient of each narrow entry is multiplied by its gain, in place, as the chain rule requires.
    """
    halfwords = words.view(np.uint16)
    floats = np.empty(len(addresses) * (shape.dim + shape.state_size), np.float32)
    offsets = np.empty_like(addresses)
    dims = np.zeros_like(addresses)
    end = 0
    for i, address in enumerate(addresses):
        offsets[i] = end
        if address < 0:
            continue
        entry = address & ENTRY_MASK
        dim, state_size = entry_sizes(shape, entry)
        dims[i] = dim
        load_floats(shape, halfwords, address >> ENTRY_BITS, entry, floats, end, with_state=True)
        end += dim + state_size
        if entry >= shape.wide_entries:
            for j in range(dim):
                gradients[i, j] *= gain(shape, entry)
    return floats[:end], offsets, dims


@kernel
def pack_entries(
    shape: PageShape,
    words: Int32Array,
    addresses: Int64Array,
    floats: Float32Array,
    offsets: Int64Array,
    rounding_seed: int,
) -> bool:
    """Write the floats from `unpack_entries` back to their pages. Return whether every weight is in range."""
    halfwords = words.view(np.uint16)
    in_range = True
    for i, address in enumerate(addresses):
        if address >= 0:
            page = address >> ENTRY_BITS
            entry = address & ENTRY_MASK
            noise = mix(mix(rounding_seed) + np.uint64(halfwords[page + DESCRIPTORS + entry]))
            in_range &= store_floats(shape, halfwords, page, entry, floats, offsets[i], noise)
    return in_range


@kernel
def erase_fids(shape: PageShape, words: Int32Array, offsets: Int64Array, fids: Int64Array) -> int:
    """Free the entries of these FIDs, and return how many had one. The page of `fids[i]` is at `words[offsets[i]]`."""
    halfwords = words.view(np.uint16)
    erased = 0
    for i, fid in enumerate(fids):
        page = 2 * offsets[i]
        entry = find_entry(shape, halfwords, page, fid)
        if entry >= 0:
            erased += 1
        while entry >= 0:  # once its wide entry is gone, a FID could match a narrow entry with the same tag
            free_entry(shape, halfwords, page, entry)
            entry = find_entry(shape, halfwords, page, fid)
    return erased
