"""The base of modes `hash`, `qr` and `binary`, in which FIDs share embedding rows.

Such a mode has a small table for each of its `parts`. A FID picks one embedding row of each table, and those are joined
into its vector. The modes differ only in their partition: the function from a FID's hash to its row numbers.

    sum       (a + b + ...) / sqrt(parts), so that the initial vector is as large as one row
    product   a * (1 + b) * ...; a plain product of small numbers would be nearly zero, and would barely learn
    concat    the rows side by side, each with dim / parts weights
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array, UInt64Array
from ...common.errors import SpecError
from ...common.jit import kernel
from ..jit.bits import mix
from ..rows import vectors
from ..rows.layout import Layout, row_size, stored_bytes
from ..rows.stored import StoredRows
from ..table.records import Records
from .base import CodedFids, Mode, Pool, Scheme, Step

_ROW_NUMBER_BITS = 40  # a key is the region's id, then the part, then this many bits of row number
_SUM, _PRODUCT, _CONCAT = range(3)
_JOINS = {"sum": _SUM, "product": _PRODUCT, "concat": _CONCAT}

Partition = Callable[[UInt64Array], Int64Array]
"""Maps the (N,) hashes of FIDs to (N, parts) row numbers."""


class SharedMode(Mode):
    parts: Annotated[int, Field(ge=2, le=16)] = 2
    join: Literal["sum", "product", "concat"] = "sum"

    @abstractmethod
    def partition(self, rows: int) -> Partition:
        """Return a partition whose tables have at most `rows` embedding rows in all; `rows >= fewest_rows`."""

    @property
    def fewest_rows(self) -> int:
        return 2 * self.parts

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        return [SharedRows(self, pool)]


class SharedRows(Scheme):
    """Each part has a table of its own, so the row numbers (a, b) and (b, a) give different vectors."""

    def __init__(self, mode: SharedMode, pool: Pool) -> None:
        self._parts = mode.parts
        self._dim = pool.setting("dim")
        self._join = _JOINS[mode.join]
        if self._join == _CONCAT and self._dim % mode.parts:
            raise SpecError(f"slots.{pool.slots[0]}: a dim of {self._dim} cannot be cut into {mode.parts} equal parts.")

        row_dim = self._dim // mode.parts if self._join == _CONCAT else self._dim
        half = pool.setting("dtype") == "float16"
        # A FID's rows must be in one shard, to be updated in one commit. With several parts, that means all rows.
        region = pool.region(row_dim, half=half, spread=mode.parts == 1)
        self.regions = [region]

        row_bytes = stored_bytes(row_size(row_dim, half, pool.optimizer))
        pool.require_bytes(mode.fewest_rows * row_bytes)
        self._partition = mode.partition(min(pool.budget // row_bytes, 1 << _ROW_NUMBER_BITS))
        self._first_keys = region.key() + (np.arange(mode.parts) << _ROW_NUMBER_BITS)

    def keys(self, ids: CodedFids) -> Int64Array:
        return _to_keys(self._partition(_hashes(ids.fids)), self._first_keys)

    def read(self, layout: Layout, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Float32Array:
        rows = vectors.read(layout, stored, offsets, layout.width, layout.init_scale)
        return rows if self._parts == 1 else _join(rows, self._parts, self._dim, self._join)

    def step(self, layout: Layout, step: Step) -> Records:
        if self._parts == 1:
            return step.step_rows(layout, step.gradients, layout.init_scale)
        rows = np.empty((0, 0), np.float32)  # only the gradient of a product depends on the rows
        if self._join == _PRODUCT:
            stored = step.stored.part(step.distinct.inverse)
            offsets, _ = stored.locate(layout)
            rows = vectors.read(layout, stored, offsets, layout.width, layout.init_scale)
        row_gradients = _join_backward(step.gradients, rows, self._parts, self._dim, self._join)
        return step.step_rows(layout, row_gradients, layout.init_scale)


@kernel
def _hashes(fids: Int64Array) -> UInt64Array:
    hashes = np.empty(len(fids), np.uint64)
    for i in range(len(fids)):
        hashes[i] = mix(fids[i])
    return hashes


@kernel
def _to_keys(row_numbers: Int64Array, first_keys: Int64Array) -> Int64Array:
    """Turn (FIDs, parts) row numbers into (FIDs * parts,) keys, in place."""
    for i in range(len(row_numbers)):
        for part in range(len(first_keys)):
            row_numbers[i, part] += first_keys[part]
    return row_numbers.reshape(-1)


@kernel
def _join(rows: Float32Array, parts: int, dim: int, join: int) -> Float32Array:
    """Join (FIDs * parts, width) embedding rows into (FIDs, width) vectors."""
    joined = np.zeros((len(rows) // parts, rows.shape[1]), np.float32)
    sum_scale = np.float32(parts**-0.5)
    concat_dim = dim // parts
    for i in range(len(joined)):
        for part in range(parts):
            row = i * parts + part
            if join == _CONCAT:
                for j in range(concat_dim):
                    joined[i, np.uint64(part * concat_dim + j)] = rows[row, j]
            elif join == _SUM:
                for j in range(dim):
                    joined[i, j] += sum_scale * rows[row, j]
            else:
                for j in range(dim):
                    joined[i, j] = joined[i, j] * (np.float32(1) + rows[row, j]) if part > 0 else rows[row, j]
    return joined


@kernel
def _join_backward(gradients: Float32Array, rows: Float32Array, parts: int, dim: int, join: int) -> Float32Array:
    """Backpropagate through `_join`: from (FIDs, width) gradients to (FIDs * parts, width) ones."""
    row_gradients = np.zeros((len(gradients) * parts, gradients.shape[1]), np.float32)
    scale = np.float32(parts**-0.5 if join == _SUM else 1)
    concat_dim = dim // parts
    for i in range(len(gradients)):
        for part in range(parts):
            row = i * parts + part
            if join == _CONCAT:
                for j in range(concat_dim):
                    row_gradients[row, j] = gradients[i, np.uint64(part * concat_dim + j)]
                continue
            for j in range(dim):
                row_gradients[row, j] = scale * gradients[i, j]
            if join == _SUM:
                continue
            for other in range(parts):
                if other != part:
                    shift = np.float32(1 if other > 0 else 0)
                    for j in range(dim):
                        row_gradients[row, j] *= rows[i * parts + other, j] + shift
    return row_gradients
