"""Text to CityHash64, and hashes to FIDs."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl
import polars_hash
from cityhash import CityHash64  # pyright: ignore[reportAttributeAccessIssue]

from .arrays import Int64Array, UInt64Array

HASH_BITS = 48
HASH_MASK = (1 << HASH_BITS) - 1

Texts = Sequence[str] | pl.Series

_HASH_COLUMN = polars_hash.col("text").fill_null("").nchash.cityhash64()  # pyright: ignore[reportAttributeAccessIssue]
_K2 = np.uint64(0x9AE16A3B2F90404F)
_MULTIPLIER = np.uint64(0x9DDFEA08EB382D69)


def fid(slot_id: int, text: str) -> int:
    """Return the FID of one text in one slot.

    >>> fid(1, "alice") >> 48
    1
    """
    return (slot_id << HASH_BITS) | (CityHash64(text) & HASH_MASK)


def hash_texts(groups: Sequence[Texts]) -> list[UInt64Array]:
    """Return the CityHash64 of each text, group by group. All lists share one library call, and all Series another."""
    lists = [group for group in groups if type(group) is not pl.Series]
    series = [group for group in groups if type(group) is pl.Series]
    from_lists = np.fromiter(map(CityHash64, chain.from_iterable(lists)), np.uint64, sum(map(len, lists)))
    from_series = from_lists
    if series:
        from_series = pl.concat(series, rechunk=False).to_frame("text").select(_HASH_COLUMN).to_series().to_numpy()
    hashes, used, result = (from_series, from_lists), [0, 0], []
    for group in groups:
        kind = type(group) is not pl.Series
        start = used[kind]
        used[kind] += len(group)
        result.append(hashes[kind][start : used[kind]])
    return result


def seeded(hashes: UInt64Array, seeds: UInt64Array) -> UInt64Array:
    """Return `CityHash64WithSeed(text, seed)` from `CityHash64(text)`: CityHash defines it by this last step."""
    mixed = ((hashes - _K2) ^ seeds) * _MULTIPLIER
    mixed = (seeds ^ mixed ^ (mixed >> 47)) * _MULTIPLIER
    return np.multiply(mixed ^ (mixed >> 47), _MULTIPLIER)


def to_fids(slot_ids: Int64Array, groups: Sequence[UInt64Array]) -> Int64Array:
    """Join the groups of hashes, and give each group its slot's prefix."""
    fids = np.concatenate(groups).view(np.int64)
    fids &= HASH_MASK
    fids |= np.repeat(slot_ids << HASH_BITS, [len(group) for group in groups])
    return fids
