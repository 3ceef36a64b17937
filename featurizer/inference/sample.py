"""The first rows of a stream, to infer or fit a spec from."""

from collections.abc import Collection, Iterable
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...common.arrays import Int64Array
from ..parsing.columns import Column, table_column
from ..parsing.nested import flatten

SAMPLE_ROWS = 50_000
SAMPLE_BYTES = 64_000_000  # of Arrow's; as Python's values they take about eight times as much

Sample = dict[str, Column]


class Distinct(NamedTuple):
    """A column's distinct `values`, in the order first seen, and for each example the index of its value.

    Values repeat, so inference is several times quicker on these. Lists and objects are all taken to be distinct.

    >>> values, codes = Distinct.of(pl.Series(["b", None, "b", "a"]))
    >>> values, codes.tolist()
    (['b', None, 'a'], [0, 1, 0, 2])
    """

    values: list[Any]
    codes: Int64Array

    @classmethod
    def of(cls, cells: Column) -> "Distinct":
        if isinstance(cells, pl.Series):
            first_row = pl.col("row").first().over("cell")
            firsts = cells.to_frame("cell").with_row_index("row").select(first_row).to_series().to_numpy()
            is_first = firsts == np.arange(len(cells))
            return cls(cells.filter(pl.Series(is_first)).to_list(), np.cumsum(is_first)[firsts] - 1)
        try:
            code_by_value = dict(zip(dict.fromkeys(cells), count()))
        except TypeError:
            return cls(list(cells), np.arange(len(cells)))
        return cls(list(code_by_value), np.fromiter(map(code_by_value.__getitem__, cells), np.int64, len(cells)))


def take_sample(chunks: Iterable[Any], rows: int = SAMPLE_ROWS, most_bytes: int | None = None) -> Sample:
    """Return the first rows as columns of equal length, with None where a row lacks the key.

    With `most_bytes`, fewer are taken of an Arrow table whose rows are very large, such as those with long vectors.
    """
    taken: list[tuple[Sample, int]] = []
    total = 0
    for whole_chunk in chunks:
        if most_bytes and not total and getattr(whole_chunk, "nbytes", 0):
            rows = min(rows, 1 + most_bytes * len(whole_chunk) // whole_chunk.nbytes)
        chunk = whole_chunk[: rows - total]
        taken.append((_columns_of(chunk), len(chunk)))
        total += len(chunk)
        if total == rows:
            break
    names = dict.fromkeys(name for columns, _ in taken for name in columns)
    return {name: _joined([columns.get(name, [None] * size) for columns, size in taken]) for name in names}


def flattened(sample: Sample, whole: Collection[str] = ()) -> Sample:
    """Replace each column of objects by a column for each dotted path in them, except those named in `whole`."""
    flat: Sample = {}
    lists = {name: cells for name, cells in sample.items() if isinstance(cells, list)}
    flat_lists = flatten(lists, whole)
    for name, cells in sample.items():
        if name not in lists or name in flat_lists:
            flat[name] = flat_lists.get(name, cells)
        else:
            flat |= {path: leaves for path, leaves in flat_lists.items() if path.startswith(f"{name}.")}
    return flat


def _as_list(cells: Column) -> list[Any]:
    return cells.to_list() if isinstance(cells, pl.Series) else list(cells)


def _columns_of(chunk: Any) -> Sample:
    if isinstance(chunk, list):
        return {name: [row.get(name) for row in chunk] for name in dict.fromkeys(chain(*chunk))}
    names = chunk.columns if isinstance(chunk, pl.DataFrame) else chunk.column_names
    return {name: table_column(chunk, name) for name in names}


def _joined(pieces: list[Column]) -> Column:
    """Text and numbers of one type stay in polars. All else becomes a list."""
    series = [piece for piece in pieces if isinstance(piece, pl.Series)]
    if len(series) == len(pieces) and all(each.dtype == series[0].dtype for each in series):
        dtype = series[0].dtype
        if dtype == pl.String or dtype.is_integer() or dtype.is_float():
            return pl.concat(series, rechunk=True)
    return list(chain.from_iterable(map(_as_list, pieces)))
