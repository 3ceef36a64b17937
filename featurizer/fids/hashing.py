"""Text to CityHash64.

Two libraries compute the same hash. `cityhash` takes one text at a time, and is the quicker for a few.
`polars_hash` takes a whole column without making Python strings, but each call has a large fixed cost.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl
import polars_hash
from cityhash import CityHash64  # pyright: ignore[reportAttributeAccessIssue]

from ...common.arrays import UInt64Array
from ..forking import polars_is_usable

HASH_BITS = 48
HASH_MASK = (1 << HASH_BITS) - 1
MISSING_HASH = np.uint64(CityHash64(""))

# In a Series, null stands for "".
Texts = Sequence[str] | pl.Series

_HASH_COLUMN = polars_hash.col("text").nchash.cityhash64()  # pyright: ignore[reportAttributeAccessIssue]
_WORTH_A_SERIES = 3000  # a list of this many texts is quicker to hash in polars; a Series, from a quarter of it
_WORTH_JOINING = 100_000  # below this, polars spends more on each chunk of a Series than a copy costs
# CityHash's own constants, k2 and kMul.
_K2 = np.uint64(0x9AE16A3B2F90404F)
_MULTIPLIER = np.uint64(0x9DDFEA08EB382D69)


def fid(slot_id: int, text: str) -> int:
    """Return the FID of one text in one slot.

    >>> fid(1, "alice") >> 48
    1
    """
    return (slot_id << HASH_BITS) | (CityHash64(text) & HASH_MASK)


def hash_column(texts: Texts) -> UInt64Array:
    """Return the CityHash64 of each text."""
    if isinstance(texts, pl.Series) and len(texts) < _WORTH_A_SERIES // 4:
        texts = [text or "" for text in texts.to_list()]
    if not isinstance(texts, pl.Series):
        if len(texts) < _WORTH_A_SERIES or not polars_is_usable():
            return np.fromiter(map(CityHash64, texts), np.uint64, len(texts))
        texts = pl.Series(values=texts, dtype=pl.String)
    if len(texts) < _WORTH_JOINING:
        texts = texts.rechunk()
    query = _HASH_COLUMN.fill_null(int(MISSING_HASH)) if texts.null_count() else _HASH_COLUMN
    return texts.to_frame("text").select(query).to_series().to_numpy()


def hash_columns(columns: Sequence[Texts]) -> list[UInt64Array]:
    """Return `hash_column` of each. To save on fixed costs, all lists are hashed in one call, and all Series in one."""
    lists = [column for column in columns if type(column) is not pl.Series]
    series = [column for column in columns if type(column) is pl.Series]
    from_lists = hash_column(list(chain.from_iterable(lists)))
    from_series = hash_column(pl.concat(series)) if series else from_lists[:0]
    hashes = []
    list_start = 0
    series_start = 0
    for column in columns:
        count = len(column)
        if type(column) is pl.Series:
            hashes.append(from_series[series_start : series_start + count])
            series_start += count
        else:
            hashes.append(from_lists[list_start : list_start + count])
            list_start += count
    return hashes


def seeded(hashes: UInt64Array, seeds: UInt64Array) -> UInt64Array:
    """Return `CityHash64WithSeed(text, seed)`, given `CityHash64(text)`. CityHash defines it by this last step."""
    mixed = ((hashes - _K2) ^ seeds) * _MULTIPLIER
    mixed = (seeds ^ mixed ^ (mixed >> 47)) * _MULTIPLIER
    return np.multiply(mixed ^ (mixed >> 47), _MULTIPLIER)
