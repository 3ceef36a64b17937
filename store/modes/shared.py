"""Modes in which a FID's vector is joined from rows that other FIDs use too. They differ in how rows are picked."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...featurizer.arrays import Float32Array, Int64Array, UInt64Array, kernel
from ...featurizer.errors import SpecError
from ...featurizer.hashing import HASH_BITS
from ..bits import mix
from ..layout import KEY_BYTES, SHARED, Region, row_size
from .base import Mode, Pool, Scheme

_PART_SHIFT = 40
_JOINS = _SUM, _PRODUCT, _CONCAT = 0, 1, 2

Partition = Callable[[UInt64Array], Int64Array]
"""Maps (N,) well-mixed ids to (N, parts) row numbers."""


class SharedMode(Mode):
    parts: Annotated[int, Field(ge=2, le=16)] = 2
    join: Literal["sum", "product", "concat"] = "sum"

    @abstractmethod
    def partition(self, rows: int) -> Partition:
        """Return a partition into at most `rows` rows in all. There are at least `fewest_rows`."""

    @property
    def fewest_rows(self) -> int:
        return 2 * self.parts

    def fit(self, pool: Pool) -> Scheme:
        return SharedRows(self, pool)


class SharedRows(Scheme):
    """Each part has rows of its own, so the row numbers (a, b) and (b, a) give different vectors."""

    def __init__(self, mode: SharedMode, pool: Pool) -> None:
        first = pool.slots[0]
        self.parts, self._dim = mode.parts, pool.spec.setting(first, "dim")
        self._join = _JOINS[("sum", "product", "concat").index(mode.join)]
        if self._join == _CONCAT and self._dim % self.parts:
            raise SpecError(
                f"slots.{first}: a dim of {self._dim} cannot be concatenated from {self.parts} equal parts."
            )
        row_dim = self._dim // self.parts if self._join == _CONCAT else self._dim
        row_bytes = KEY_BYTES + 4 * row_size(row_dim, pool.optimizer)
        if pool.budget < mode.fewest_rows * row_bytes:
            raise SpecError(
                f"{pool.where}: {pool.budget} bytes for slot {first} are too few. "
                f"Its mode needs at least {mode.fewest_rows * row_bytes}."
            )
        self._partition = mode.partition(min(pool.budget // row_bytes, 1 << _PART_SHIFT))
        region = Region(SHARED | pool.spec.setting(first, "id"), pool.slots, row_dim, pool.spec.setting(first, "ttl"))
        self.regions = [region]
        self._prefixes = (region.id - 2 * SHARED << HASH_BITS) + (np.arange(self.parts) << _PART_SHIFT)

    def keys(self, fids: Int64Array) -> Int64Array:
        return _prefixed(self._partition(_mixed(fids)), self._prefixes)

    def vectors(self, rows: Float32Array) -> Float32Array:
        return _join(rows, self.parts, self._dim, self._join)

    def gradients(self, gradients: Float32Array, rows: Callable[[], Float32Array]) -> Float32Array:
        return _unjoin(gradients, rows() if self._join == _PRODUCT else gradients, self.parts, self._dim, self._join)


@kernel
def _mixed(fids: Int64Array) -> UInt64Array:
    ids = np.empty(len(fids), np.uint64)
    for i in range(len(fids)):
        ids[i] = mix(fids[i])
    return ids


@kernel
def _prefixed(numbers: Int64Array, prefixes: Int64Array) -> Int64Array:
    for i in range(len(numbers)):
        for part in range(len(prefixes)):
            numbers[i, part] += prefixes[part]
    return numbers.reshape(-1)


# A sum is scaled by 1 / sqrt(parts), so that it starts as large as one row. In a product, every factor but the first
# is 1 + its row: a product of small numbers would be nearly zero, and would barely learn.


@kernel
def _join(rows: Float32Array, parts: int, dim: int, join: int) -> Float32Array:
    vectors = np.zeros((len(rows) // parts, rows.shape[1]), np.float32)
    scale, piece = np.float32(parts**-0.5), dim // parts
    for i in range(len(vectors)):
        for part in range(parts):
            row = i * parts + part
            if join == _CONCAT:
                for j in range(piece):
                    vectors[i, np.uint64(part * piece + j)] = rows[row, j]
            elif join == _SUM:
                for j in range(dim):
                    vectors[i, j] += scale * rows[row, j]
            else:
                for j in range(dim):
                    vectors[i, j] = vectors[i, j] * (np.float32(1) + rows[row, j]) if part else rows[row, j]
    return vectors


@kernel
def _unjoin(gradients: Float32Array, rows: Float32Array, parts: int, dim: int, join: int) -> Float32Array:
    result = np.zeros((len(gradients) * parts, gradients.shape[1]), np.float32)
    scale, piece = np.float32(parts**-0.5 if join == _SUM else 1), dim // parts
    for i in range(len(gradients)):
        for part in range(parts):
            row = i * parts + part
            if join == _CONCAT:
                for j in range(piece):
                    result[row, j] = gradients[i, np.uint64(part * piece + j)]
                continue
            for j in range(dim):
                result[row, j] = scale * gradients[i, j]
            for other in range(parts if join == _PRODUCT else 0):
                for j in range(dim if other != part else 0):
                    result[row, j] *= rows[i * parts + other, j] + np.float32(other > 0)
    return result
