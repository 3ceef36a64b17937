"""Codes of what an ID means, for mode `semantic`. IDs that mean similar things have codes that start alike.

A code has up to three levels, from coarse to fine, in fields of 12, 10 and 10 bits. A level of 0 means "unknown",
and the levels after it are 0 too.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from ...common.arrays import Float64Array, Int64Array
from ...common.errors import CellError
from ..parsing.columns import Column
from ..parsing.scalars import read_each
from .hashing import MISSING_HASH, seeded
from .jagged import Jagged

LEVEL_BITS = (12, 10, 10)
CODE_BITS = sum(LEVEL_BITS)
MAX_CONTENT_LENGTH = 16_384
_PLANES_PER_LEVEL = 4
_PLANES = len(LEVEL_BITS) * _PLANES_PER_LEVEL
_BLOCK_ROWS = 256  # content vectors that are held at a time
_NOT_A_VECTOR = f"a content vector is a list of up to {MAX_CONTENT_LENGTH:,} finite numbers."


def companion_codes(companions: Sequence[Jagged], rows: int) -> Int64Array:
    """Return a code for each row, with one level for each companion slot. The order of a list does not matter."""
    levels = []
    for (hashes, lengths), bits in zip(companions, LEVEL_BITS, strict=False):
        totals = np.where(hashes == MISSING_HASH, np.uint64(0), hashes)
        if lengths is not None:
            running_totals = np.append(np.uint64(0), np.cumsum(totals))
            offsets = np.append(0, np.cumsum(lengths))
            totals = np.diff(running_totals[offsets])
        levels.append(np.where(totals, 1 + totals % np.uint64((1 << bits) - 1), 0).astype(np.int64))
    return _pack_levels(levels, rows)


def content_codes(column: Column, name: str) -> Int64Array:
    """Return a code for each vector. A level says which side of four fixed planes it lies on (Charikar's SimHash)."""
    if isinstance(column, pl.Series) and column.dtype in (pl.List, pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        column = lists.list.head(MAX_CONTENT_LENGTH + 1)  # enough to see that a list is too long
    codes = np.zeros(len(column), np.int64)
    for start in range(0, len(column), _BLOCK_ROWS):
        block = column[start : start + _BLOCK_ROWS]
        try:
            vectors = read_each(_read_vector, block.to_list() if isinstance(block, pl.Series) else block, name)
        except CellError as error:
            raise CellError(start + error.row, name, error.problem) from None
        rows_by_length = defaultdict(list)
        for row, vector in enumerate(vectors):
            if len(vector):
                rows_by_length[len(vector)].append(row)
        for rows in rows_by_length.values():
            codes[start + np.array(rows)] = _sim_hash(np.array([vectors[row] for row in rows]))
    return codes


def _sim_hash(vectors: Float64Array) -> Int64Array:
    above = vectors @ _planes(vectors.shape[1]) > 0
    sides = above.reshape(len(vectors), len(LEVEL_BITS), _PLANES_PER_LEVEL) @ (1 << np.arange(_PLANES_PER_LEVEL))
    return _pack_levels(list(1 + sides.T), len(vectors))


def _pack_levels(levels: Sequence[Int64Array], rows: int) -> Int64Array:
    codes = np.zeros(rows, np.int64)
    known = np.ones(rows, bool)
    shift = CODE_BITS
    for level, bits in zip(levels, LEVEL_BITS, strict=False):
        shift -= bits
        known &= level > 0
        codes |= np.where(known, level << shift, 0)
    return codes


def _read_vector(cell: Any) -> Float64Array:
    """Return a cell's vector, which is empty if the cell is missing."""
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return np.zeros(0)
    if isinstance(cell, str):
        cell = cell.strip("[] ").replace(",", " ").replace("|", " ").split(maxsplit=MAX_CONTENT_LENGTH)
    try:
        vector = np.array(cell, np.float64)
    except (TypeError, ValueError):
        raise ValueError(_NOT_A_VECTOR) from None
    if vector.ndim != 1 or len(vector) > MAX_CONTENT_LENGTH or not (np.abs(vector) < 1e100).all():
        raise ValueError(_NOT_A_VECTOR)
    return vector


@lru_cache(maxsize=8)
def _planes(length: int) -> Float64Array:
    """Return (length, planes) normals. They come from a hash, since NumPy's random streams may change."""
    numbers = np.arange(length * _PLANES, dtype=np.uint64)
    return seeded(numbers, np.ones_like(numbers)).view(np.int64).reshape(length, -1) / 2.0**63
