"""Crosses: one hash for each combination of a row's values in several slots.

A row's combinations are numbered as an odometer counts, with the last part changing fastest. For parts [p, q] and
[r, s, t], combination 4 is (q, s), because divmod(4, 3) is (1, 1). So any combination can be made from its number
alone, and those that `max_length` would drop are never made.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...common.arrays import Int32Array, Int64Array, UInt64Array
from ...common.errors import LimitError, quote
from ..spec.features import Feature
from ..spec.slot import MAX_LIST_LENGTH
from ..tally import FidTally
from .hashing import MISSING_HASH, seeded
from .jagged import Jagged

MAX_CROSS_FIDS = 2**25
_BLOCK_FIDS = 2**15  # combinations that are made at a time, so that the temporary arrays stay small


def cross(feature: Feature, parts: Sequence[Jagged], rows: int, tally: FidTally) -> Jagged:
    """Hash each part with the hash so far as its seed, so that ("a_b", "c") and ("a", "b_c") differ.

    An empty sequence counts as one missing value. `tally` already holds one FID for each row.
    """
    if all(part.lengths is None for part in parts):
        return Jagged(_chain([part.hashes for part in parts]), None)

    parts = [_fill_empty_rows(part) for part in parts]
    # If all rows share every part, the cross is made for one row and shared too.
    own_rows = rows if any(part.rows != 1 for part in parts) else 1
    repeats = rows if own_rows == 1 else 1
    combinations = np.ones(own_rows)  # floats, since a product of eight lengths can overflow an integer
    for part in parts:
        if part.lengths is not None:
            combinations *= part.lengths
    lengths = np.minimum(combinations, feature.max_length or MAX_LIST_LENGTH).astype(np.int32)
    tally.add(int(lengths.sum()) * repeats - rows)
    _check_size(feature, combinations.max(initial=0), combinations.sum() * repeats)
    return Jagged(_last_combinations(parts, combinations.astype(np.int64), lengths), lengths)


def _chain(hashes_by_part: Sequence[UInt64Array]) -> UInt64Array:
    hashes = hashes_by_part[0]
    for part_hashes in hashes_by_part[1:]:
        hashes = seeded(part_hashes, hashes)
    return hashes


def _fill_empty_rows(part: Jagged) -> Jagged:
    if part.lengths is None or part.lengths.all():
        return part
    gaps = np.cumsum(part.lengths)[part.lengths == 0]
    return Jagged(np.insert(part.hashes, gaps, MISSING_HASH), np.maximum(part.lengths, 1))


def _check_size(feature: Feature, in_one_row: float, in_all: float) -> None:
    if in_one_row > MAX_LIST_LENGTH or in_all > MAX_CROSS_FIDS:
        raise LimitError(
            f"The cross {quote(feature.name)} has {in_one_row:,.0f} combinations in one row and {in_all:,.0f} "
            f"in all; the limits are {MAX_LIST_LENGTH:,} and {MAX_CROSS_FIDS:,}. Give its parts a max_length."
        )


def _last_combinations(parts: Sequence[Jagged], combinations: Int64Array, lengths: Int32Array) -> UInt64Array:
    """Return the hashes of the last `lengths[row]` of each row's `combinations[row]` combinations."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    hashes = np.empty(offsets[-1], np.uint64)
    starts_by_part = [None if part.lengths is None else np.cumsum(part.lengths) - part.lengths for part in parts]
    # Added to a position in `hashes`, this gives the combination's number within its row.
    to_number = combinations - offsets[1:]
    block_starts = offsets.searchsorted(np.arange(0, len(hashes), _BLOCK_FIDS)).tolist()
    for first_row, end_row in pairwise([*block_starts, len(lengths)]):
        row = np.repeat(np.arange(first_row, end_row), lengths[first_row:end_row])
        number = np.arange(offsets[first_row], offsets[end_row]) + to_number[row]
        picked = []
        for part, starts in zip(reversed(parts), reversed(starts_by_part), strict=True):
            own_row = row if part.rows != 1 else np.zeros(1, np.int64)
            if part.lengths is None or starts is None:
                picked.append(part.hashes[own_row])
            else:
                number, digit = np.divmod(number, part.lengths[own_row])
                picked.append(part.hashes[starts[own_row] + digit])
        hashes[offsets[first_row] : offsets[end_row]] = _chain(picked[::-1])
    return hashes
