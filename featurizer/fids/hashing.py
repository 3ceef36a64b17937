"""Text to CityHash64, and hashes to FIDs."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl
import polars_hash
from cityhash import CityHash64  # pyright: ignore[reportAttributeAccessIssue]

from ...common.arrays import Int64Array, UInt64Array

HASH_BITS = 48
HASH_MASK = (1 << HASH_BITS) - 1

Texts = Sequence[str] | pl.Series

_HASH_COLUMN = polars_hash.col("text").nchash.cityhash64()  # pyright: ignore[reportAttributeAccessIssue]
_WORTH_A_SERIES = 3000  # texts
_WORTH_JOINING = 100_000  # below this, polars spends more on each piece of a Series than a copy costs
_K2 = np.uint64(0x9AE16A3B2F90404F)
_MULTIPLIER = np.uint64(0x9DDFEA08EB382D69)


def fid(slot_id: int, text: str) -> int:
    """Return the FID of one text in one slot.

    >>> fid(1, "alice") >> 48
    1
    """
    return (slot_id << HASH_BITS) | (CityHash64(text) & HASH_MASK)


def hash_column(texts: Texts) -> UInt64Array:
    """Return the CityHash64 of each text. In a Series, null stands for ""."""
    if isinstance(texts, pl.Series) and len(texts) < _WORTH_A_SERIES // 4:
        texts = [text or "" for text in texts.to_list()]
    if not isinstance(texts, pl.Series):
        if len(texts) < _WORTH_A_SERIES:
            return np.fromiter(map(CityHash64, texts), np.uint64, len(texts))
        texts = pl.Series(values=texts, dtype=pl.String)
    if len(texts) < _WORTH_JOINING:
        texts = texts.rechunk()
    query = _HASH_COLUMN.fill_null(CityHash64("")) if texts.null_count() else _HASH_COLUMN
    return texts.to_frame("text").select(query).to_series().to_numpy()


def hash_texts(groups: Sequence[Texts]) -> list[UInt64Array]:
    """Hash group by group. All lists share one library call, and all Series another."""
    series = [group for group in groups if type(group) is pl.Series]
    from_lists = hash_column([*chain.from_iterable(group for group in groups if type(group) is not pl.Series)])
    hashes, used, result = (hash_column(pl.concat(series)) if series else from_lists, from_lists), [0, 0], []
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


def to_fids(slot_ids: Int64Array, hashes: UInt64Array, counts: Sequence[int] | None = None) -> Int64Array:
    """Give each slot's run of hashes its prefix. Without `counts` the runs are equally long."""
    fids = hashes.view(np.int64) & HASH_MASK
    if counts is None:
        by_slot = fids.reshape(len(slot_ids), len(fids) // len(slot_ids))
        by_slot |= (slot_ids << HASH_BITS)[:, None]
    else:
        fids |= np.repeat(slot_ids << HASH_BITS, counts)
    return fids
