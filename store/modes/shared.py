"""Modes in which a FID's vector is joined from rows that other FIDs use too. They differ in how rows are picked."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array, UInt64Array
from ...common.errors import SpecError
from ...common.jit import kernel
from ..jit.bits import mix
from ..rows import vectors as rows
from ..rows.layout import Layout, row_size, stored_bytes
from ..rows.stored import StoredRows
from ..table.records import Records
from .base import Ids, Mode, Pool, Scheme, Step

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

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        return [SharedRows(self, pool)]


class SharedRows(Scheme):
    """Each part has rows of its own, so the row numbers (a, b) and (b, a) give different vectors."""

    def __init__(self, mode: SharedMode, pool: Pool) -> None:
        self._parts, self._dim, half = mode.parts, pool.setting("dim"), pool.setting("dtype") == "float16"
        self._join = _JOINS[("sum", "product", "concat").index(mode.join)]
        if self._join == _CONCAT and self._dim % mode.parts:
            raise SpecError(f"slots.{pool.slots[0]}: a dim of {self._dim} cannot be cut into {mode.parts} equal parts.")
        row_dim = self._dim // mode.parts if self._join == _CONCAT else self._dim
        self.regions = [region := pool.region(row_dim, half=half, spread=mode.parts == 1)]
        row_bytes = stored_bytes(row_size(region.dim, half, pool.optimizer))
        pool.require(mode.fewest_rows * row_bytes)
        self._partition = mode.partition(min(pool.budget // row_bytes, 1 << _PART_SHIFT))
        self._prefixes = region.key() + (np.arange(mode.parts) << _PART_SHIFT)

    def keys(self, ids: Ids) -> Int64Array:
        return _prefixed(self._partition(_mixed(ids.fids)), self._prefixes)

    def read(self, layout: Layout, ids: Ids, view: StoredRows, offsets: Int64Array) -> Float32Array:
        found = rows.read(layout, view, offsets, layout.width, layout.init_scale)
        return found if self._parts == 1 else _join(found, self._parts, self._dim, self._join)

    def step(self, layout: Layout, step: Step) -> Records:
        factors = gradients = step.gradients
        if self._join == _PRODUCT:
            view = step.view.part(step.merged.inverse)
            factors = rows.read(layout, view, view.locate(layout)[0], layout.width, layout.init_scale)
        if self._parts > 1:
            gradients = _unjoin(gradients, factors, self._parts, self._dim, self._join)
        return step.learn(layout, gradients, layout.init_scale)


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
def _join(pieces: Float32Array, parts: int, dim: int, join: int) -> Float32Array:
    vectors = np.zeros((len(pieces) // parts, pieces.shape[1]), np.float32)
    scale, piece = np.float32(parts**-0.5), dim // parts
    for i in range(len(vectors)):
        for part in range(parts):
            row = i * parts + part
            if join == _CONCAT:
                for j in range(piece):
                    vectors[i, np.uint64(part * piece + j)] = pieces[row, j]
            elif join == _SUM:
                for j in range(dim):
                    vectors[i, j] += scale * pieces[row, j]
            else:
                for j in range(dim):
                    vectors[i, j] = vectors[i, j] * (np.float32(1) + pieces[row, j]) if part else pieces[row, j]
    return vectors


@kernel
def _unjoin(gradients: Float32Array, pieces: Float32Array, parts: int, dim: int, join: int) -> Float32Array:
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
                    result[row, j] *= pieces[i * parts + other, j] + np.float32(other > 0)
    return result
