"""Which FID gets which entry of a page: a least-frequently-used policy with ageing.

Each occurrence of a FID in an update is a hit. The weakest entry is the one with the lowest hit count.

- A FID that has an entry adds its hits to the entry's count. If the entry is narrow, and its count is now clearly above
  that of the weakest wide entry, the two FIDs swap entries.
- A FID that has none takes a free wide entry, if there is one. Otherwise it takes the weakest narrow entry, if its hits
  reach that entry's count. If they do not, they are subtracted from that count, and the FID stays out.
- Every so many hits, all counts of the page are halved, so that FIDs that have gone quiet can be displaced.
"""

from typing import Any

import numpy as np

from ....common.arrays import Float32Array, Int32Array, Int64Array
from ....common.jit import inlined, kernel
from ...jit.bits import mix
from ...rows.vectors import write_initial_vector
from .entries import (
    CURSOR,
    DESCRIPTORS,
    ENTRY_BITS,
    HIT_COUNT_MASK,
    HITS,
    Halfwords,
    PageShape,
    entry_sizes,
    find_entry,
    free_entry,
    gain,
    hit_count,
    load_code,
    load_fid,
    load_vector,
    store_code,
    store_fid,
    store_floats,
    tag_of,
)

_MOST_HITS_PER_UPDATE = 4  # so that one burst cannot win a wide entry
_PROMOTION_MARGIN = 2  # so that two FIDs of equal frequency do not keep swapping
_HITS_PER_ENTRY_BEFORE_AGEING = 16


@kernel
def admit(
    shape: PageShape,
    words: Int32Array,
    offsets: Int64Array,
    fids: Int64Array,
    codes: Int64Array,
    occurrences: Int64Array,
    init_scale: float,
    initial_state: float,
) -> Int64Array:
    """Apply the policy to distinct FIDs, in place. Return the address of each one's entry, or -1 if it has none.

    The page of `fids[i]` starts at `words[offsets[i]]`.
    """
    halfwords = words.view(np.uint16)
    buffer_size = shape.dim + shape.state_size
    buffers = (np.empty(buffer_size, np.float32), np.empty(buffer_size, np.float32))
    for i, fid in enumerate(fids):
        page = 2 * offsets[i]
        descriptors = page + DESCRIPTORS
        hits = min(occurrences[i], _MOST_HITS_PER_UPDATE)
        _age(shape, halfwords, page, hits)

        entry = find_entry(shape, halfwords, page, fid)
        if entry >= 0:
            halfwords[descriptors + entry] += min(hits, HIT_COUNT_MASK - hit_count(halfwords, page, entry))
            if load_code(shape, halfwords, page, entry) == 0:
                store_code(shape, halfwords, page, entry, codes[i])
            if entry >= shape.wide_entries:
                wide = _weakest(halfwords, page, 0, shape.wide_entries, 0)
                if hit_count(halfwords, page, entry) >= hit_count(halfwords, page, wide) + _PROMOTION_MARGIN:
                    _promote(shape, halfwords, page, entry, wide, fid, init_scale, initial_state, buffers)
            continue

        victim = _choose_victim(shape, halfwords, page)
        if hit_count(halfwords, page, victim) > hits:
            halfwords[descriptors + victim] -= hits
        else:
            write_initial_vector(fid, shape.seed, init_scale, buffers[0], 0, shape.dim)
            _occupy(shape, halfwords, page, victim, fid, hits, codes[i], buffers[0], initial_state)

    # The addresses are found last, because a later FID may have moved or displaced an earlier one.
    addresses = np.empty_like(fids)
    for i, fid in enumerate(fids):
        page = 2 * offsets[i]
        entry = find_entry(shape, halfwords, page, fid)
        addresses[i] = (page << ENTRY_BITS) | entry if entry >= 0 else -1
    return addresses


@inlined
def _age(shape: PageShape, halfwords: Halfwords, page: Any, hits: Any) -> None:
    """Add to the page's hits. When they are enough, halve every count, rounding up so that no entry becomes free."""
    entries = shape.wide_entries + shape.narrow_entries
    halfwords[page + HITS] += hits
    if halfwords[page + HITS] >= _HITS_PER_ENTRY_BEFORE_AGEING * entries:
        halfwords[page + HITS] = 0
        for entry in range(entries):
            halfwords[page + DESCRIPTORS + entry] -= hit_count(halfwords, page, entry) >> 1


@inlined
def _weakest(halfwords: Halfwords, page: Any, first: Any, entries: Any, start: Any) -> Any:
    """Return the weakest of the `entries` that begin with `first`.

    A tie goes to the one that is met first when going round them from `first + start`.
    """
    # The count and the distance are packed in one integer, so that the search is a minimum, which vectorises.
    best = np.int32(2**30)
    for j in range(entries):
        distance = np.int32(j - start if j >= start else j - start + entries)
        best = min(best, (np.int32(hit_count(halfwords, page, first + j)) << 16) | distance)
    return first + (start + (best & 0xFFFF)) % entries


@inlined
def _choose_victim(shape: PageShape, halfwords: Halfwords, page: Any) -> Any:
    """Return a free wide entry. If there is none, return the weakest narrow entry, and move the cursor past it."""
    wide = _weakest(halfwords, page, 0, shape.wide_entries, 0)
    if hit_count(halfwords, page, wide) == 0:
        return wide
    narrow = _weakest(halfwords, page, shape.wide_entries, shape.narrow_entries, halfwords[page + CURSOR])
    halfwords[page + CURSOR] = (narrow - shape.wide_entries + 1) % shape.narrow_entries
    return narrow


@inlined
def _occupy(
    shape: PageShape,
    halfwords: Halfwords,
    page: Any,
    entry: Any,
    fid: Any,
    count: Any,
    code: Any,
    buffer: Float32Array,
    initial_state: float,
) -> None:
    """Give an entry to a FID, with fresh optimizer state. `buffer` holds the FID's vector, and is overwritten."""
    dim, state_size = entry_sizes(shape, entry)
    for j in range(dim + state_size):
        buffer[j] = buffer[j] / gain(shape, entry) if j < dim else initial_state
    store_floats(shape, halfwords, page, entry, buffer, 0, mix(fid))
    store_code(shape, halfwords, page, entry, code)
    halfwords[np.uint64(page + DESCRIPTORS + entry)] = tag_of(fid) | count
    if entry < shape.wide_entries:
        store_fid(shape, halfwords, page, entry, fid)


@inlined
def _promote(
    shape: PageShape,
    halfwords: Halfwords,
    page: Any,
    narrow: Any,
    wide: Any,
    fid: Any,
    init_scale: float,
    initial_state: float,
    buffers: tuple[Float32Array, Float32Array],
) -> None:
    """Move a FID from its narrow entry to a wide one, and the FID that had the wide entry to the narrow one.

    The promoted FID keeps its vector, so that its predictions do not jump. The demoted one keeps its first weights.
    """
    vector, demoted_vector = buffers
    count = hit_count(halfwords, page, narrow)
    code = load_code(shape, halfwords, page, narrow)
    load_vector(shape, halfwords, page, narrow, fid, init_scale, vector, 0)

    demoted = load_fid(shape, halfwords, page, wide)
    demoted_count = hit_count(halfwords, page, wide)
    demoted_code = load_code(shape, halfwords, page, wide)
    load_vector(shape, halfwords, page, wide, demoted, init_scale, demoted_vector, 0)

    free_entry(shape, halfwords, page, narrow)
    _occupy(shape, halfwords, page, wide, fid, count, code, vector, initial_state)
    # The demoted FID is dropped if a narrow entry already has its tag, because no two may have the same.
    if demoted_count and find_entry(shape, halfwords, page, demoted) < 0:
        _occupy(shape, halfwords, page, narrow, demoted, demoted_count, demoted_code, demoted_vector, initial_state)
