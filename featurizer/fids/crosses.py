"""Crosses: one hash for each combination of a row's values in several slots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int32Array, UInt64Array
from ...common.errors import LimitError, quote
from ..spec.features import Feature
from ..spec.spec import MAX_LIST_LENGTH
from .hashing import hash_column, seeded

MAX_CROSS_FIDS = 2**25


class Jagged(NamedTuple):
    """The hashes of one slot, row after row. `lengths` is None when every row has one."""

    hashes: UInt64Array
    lengths: Int32Array | None


def cross(feature: Feature, parts: Sequence[Jagged], rows: int) -> Jagged:
    """Hash each part with the hash so far as its seed, so ("a_b", "c") and ("a", "b_c") differ.

    Combinations are listed with the last part changing fastest. An empty sequence counts as one missing value.
    """
    if all(part.lengths is None for part in parts):
        hashes = parts[0].hashes
        for part in parts[1:]:
            hashes = seeded(part.hashes, hashes)
        return Jagged(hashes, None)

    filled = [_fill_empty(part, rows) for part in parts]
    sizes = np.prod([lengths for _, lengths in filled], axis=0, dtype=np.float64)
    if sizes.max(initial=0) > MAX_LIST_LENGTH or sizes.sum() > MAX_CROSS_FIDS:
        raise LimitError(
            f"The cross {quote(feature.name)} has {sizes.max():,.0f} combinations in one row and {sizes.sum():,.0f} "
            f"in all; the limits are {MAX_LIST_LENGTH:,} and {MAX_CROSS_FIDS:,}. Give its parts a max_length."
        )
    hashes, lengths = filled[0]
    for right, right_lengths in filled[1:]:
        partners = np.repeat(right_lengths, lengths)
        first_partner = np.repeat(np.cumsum(right_lengths) - right_lengths, lengths)
        picks = np.arange(partners.sum()) + np.repeat(first_partner - (np.cumsum(partners) - partners), partners)
        hashes, lengths = seeded(right[picks], np.repeat(hashes, partners)), lengths * right_lengths
    if feature.max_length is not None:
        hashes = hashes[np.repeat(np.cumsum(lengths), lengths) - np.arange(len(hashes)) <= feature.max_length]
        lengths = np.minimum(lengths, feature.max_length)
    return Jagged(hashes, lengths)


def _fill_empty(part: Jagged, rows: int) -> tuple[UInt64Array, Int32Array]:
    if part.lengths is None:
        return part.hashes, np.ones(rows, np.int32)
    missing = hash_column([""])
    return np.insert(part.hashes, np.cumsum(part.lengths)[part.lengths == 0], missing), np.maximum(part.lengths, 1)
