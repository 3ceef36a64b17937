"""Codes of what an ID means, for mode `semantic`. IDs that mean similar things have codes that start alike.

A code has up to three levels, coarse to fine, in fields of 12, 10 and 10 bits. A field of 0 ends it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...common.arrays import Float64Array, Int64Array
from ..parsing.columns import Column
from ..parsing.values import each
from .crosses import Jagged
from .hashing import hash_column, seeded

LEVEL_BITS = (12, 10, 10)
CODE_BITS = sum(LEVEL_BITS)
MAX_CONTENT_LENGTH = 16_384
_SIGNS_PER_LEVEL = 4


def companion_codes(companions: Sequence[Jagged], rows: int) -> Int64Array:
    """One level for each companion slot. A list counts as the set of its values, in any order."""
    (missing,), levels = hash_column([""]), []
    for (hashes, lengths), bits in zip(companions, LEVEL_BITS, strict=False):
        totals = np.where(hashes == missing, np.uint64(0), hashes)
        if lengths is not None:
            totals = np.diff(np.append(np.uint64(0), np.cumsum(totals))[np.append(0, np.cumsum(lengths))])
        levels.append(np.where(totals, 1 + totals % np.uint64((1 << bits) - 1), 0).astype(np.int64))
    return _joined(levels, rows)


def content_codes(column: Column, name: str) -> Int64Array:
    """Each level is the side of four fixed random planes that a row's vector lies on (Charikar's SimHash)."""
    vectors = each(_vector, column, name)
    signs = np.zeros((len(vectors), len(LEVEL_BITS) * _SIGNS_PER_LEVEL), np.int64)
    lengths = np.array([len(vector) for vector in vectors], np.int64)
    for length in np.unique(lengths[lengths > 0]).tolist():
        signs[lengths == length] = np.array([each for each in vectors if len(each) == length]) @ _planes(length) > 0
    sides = signs.reshape(len(vectors), len(LEVEL_BITS), _SIGNS_PER_LEVEL) @ (1 << np.arange(_SIGNS_PER_LEVEL))
    return _joined(list((1 + sides.T) * (lengths > 0)), len(vectors))


def _joined(levels: Sequence[Int64Array], rows: int) -> Int64Array:
    codes, going, rest = np.zeros(rows, np.int64), np.ones(rows, bool), CODE_BITS
    for level, bits in zip(levels, LEVEL_BITS, strict=False):
        going &= level > 0
        codes |= level * going << (rest := rest - bits)
    return codes


def _vector(cell: Any) -> Float64Array:
    if isinstance(cell, str):
        cell = cell.strip("[] ").replace(",", " ").replace("|", " ").split()
    try:
        vector = np.array([] if cell is None or (isinstance(cell, float) and np.isnan(cell)) else cell, np.float64)
    except (TypeError, ValueError):
        vector = np.array(np.nan)
    if vector.ndim != 1 or len(vector) > MAX_CONTENT_LENGTH or not (np.abs(vector) < 1e100).all():
        raise ValueError(f"a content vector is a list of up to {MAX_CONTENT_LENGTH:,} finite numbers.")
    return vector


@lru_cache(maxsize=8)
def _planes(length: int) -> Float64Array:
    """From a hash, not from NumPy's generator, whose streams may change between releases."""
    numbers = np.arange(length * len(LEVEL_BITS) * _SIGNS_PER_LEVEL, dtype=np.uint64)
    return seeded(numbers, np.ones_like(numbers)).view(np.int64).reshape(length, -1) / 2.0**63
