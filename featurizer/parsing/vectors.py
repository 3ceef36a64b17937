"""A column whose cells are vectors: lists of numbers, or text such as "[0.5, 1.2]" and "0.5 1.2"."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...common.arrays import Float64Array, Int64Array
from ...common.errors import CellError
from ..spec.slot import MAX_LIST_LENGTH
from . import brackets, scalars
from .columns import Column

_SEPARATOR = re.compile(r"\s*[,;|^]\s*|\s+")


class Vectors(NamedTuple):
    """The numbers of all rows end to end, and where each row's start and end."""

    numbers: Float64Array
    starts: Int64Array
    ends: Int64Array

    @classmethod
    def read(cls, column: Column, name: str) -> "Vectors":
        if isinstance(column, pl.Series) and column.dtype in (pl.List, pl.Array):
            lists = column.arr.to_list() if column.dtype == pl.Array else column
            lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
            cells = lists.explode(empty_as_null=False, keep_nulls=False)
        else:
            rows = scalars.read_each(cell_elements, column, name)
            lengths = np.fromiter(map(len, rows), np.int64, len(rows))
            cells = scalars.series_if_long(list(chain.from_iterable(rows)))
        ends = np.cumsum(lengths)
        try:
            return cls(scalars.numbers(cells, name), ends - lengths, ends)
        except CellError as error:
            raise CellError(int(ends.searchsorted(error.row, "right")), name, error.problem) from None

    def element(self, position: int) -> Float64Array:
        """Return each row's number at a position from 0, or NaN if its vector is shorter."""
        places = self.starts + position
        present = places < self.ends
        numbers = np.full(len(places), np.nan)
        numbers[present] = self.numbers[places[present]]
        return numbers


def cell_elements(cell: Any) -> Sequence[Any]:
    """Return the elements of one vector, not yet parsed.

    >>> [cell_elements(cell) for cell in ("[0.5, 1]", "0.5 1", "0.5;;1", 0.5, None)]
    [['0.5', '1'], ['0.5', '1'], ['0.5', '', '1'], [0.5], []]
    """
    if isinstance(cell, str):
        listed = brackets.items(cell)
        elements = _SEPARATOR.split(cell.strip(), MAX_LIST_LENGTH) if listed is None else listed
    elif isinstance(cell, np.ndarray):
        elements = np.atleast_1d(cell).tolist()
    elif isinstance(cell, list | tuple):
        elements = cell
    else:
        elements = [] if cell is None else [cell]
    if len(elements) > MAX_LIST_LENGTH:
        raise ValueError(f"a vector may have at most {MAX_LIST_LENGTH:,} numbers.")
    return elements
