"""Reading pages where they lie in the table's arena.

`offsets[i]` is the word at which the page of `fids[i]` starts, or -1 if that page does not exist or has expired.
"""

import numpy as np

from ....common.arrays import Float32Array, Int32Array, Int64Array
from ....common.jit import kernel
from ...jit.bits import mix
from ...jit.prefetch import prefetch_row
from .entries import PageShape, find_entry, load_code, load_vector

_PREFETCHED_WORDS = 48  # with the default shape, this covers the descriptors and the wide entries


@kernel
def page_keys(fids: Int64Array, pages: int, first_key: int) -> Int64Array:
    """Return the key of each FID's page. The low 32 bits of the hash pick it; the tag comes from the high ones."""
    keys = np.empty_like(fids)
    for i in range(len(fids)):
        low_bits = mix(fids[i]) & np.uint64(0xFFFFFFFF)
        keys[i] = first_key + np.int64((low_bits * np.uint64(pages)) >> np.uint64(32))
    return keys


@kernel
def read_vectors(
    shape: PageShape, fids: Int64Array, offsets: Int64Array, arena: Int32Array, init_scale: float, width: int
) -> Float32Array:
    """Return (FIDs, width) vectors, padded with zeros."""
    vectors = np.empty(len(fids) * width, np.float32)
    halfwords = arena.view(np.uint16)
    for i in range(len(fids)):
        prefetch_row(arena, offsets, i, _PREFETCHED_WORDS)
        page = 2 * offsets[i]
        entry = find_entry(shape, halfwords, page, fids[i]) if offsets[i] >= 0 else -1
        load_vector(shape, halfwords, page, entry, fids[i], init_scale, vectors, i * width)
        for j in range(shape.dim, width):
            vectors[i * width + j] = 0
    return vectors.reshape(len(fids), width)


@kernel
def read_entries(
    shape: PageShape, fids: Int64Array, offsets: Int64Array, arena: Int32Array
) -> tuple[Int64Array, Int64Array]:
    """Return each FID's entry, or -1 if it has none; and the semantic code in that entry, or 0."""
    entries = np.full_like(fids, -1)
    codes = np.zeros_like(fids)
    halfwords = arena.view(np.uint16)
    for i in range(len(fids)):
        prefetch_row(arena, offsets, i, _PREFETCHED_WORDS)
        page = 2 * offsets[i]
        if offsets[i] >= 0:
            entries[i] = find_entry(shape, halfwords, page, fids[i])
        if entries[i] >= 0:
            codes[i] = load_code(shape, halfwords, page, entries[i])
    return entries, codes
