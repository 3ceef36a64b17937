"""The first rows of a stream, to infer or fit a spec from."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import polars as pl

from ..parsing.columns import table_column

SAMPLE_ROWS = 50_000
SAMPLE_BYTES = 64_000_000  # of Arrow's; as Python's values they take about eight times as much

Sample = dict[str, list[Any]]


def take_sample(chunks: Iterable[Any], rows: int = SAMPLE_ROWS, most_bytes: int | None = None) -> Sample:
    """Return the first rows as columns of equal length, with None where a row lacks the key.

    With `most_bytes`, fewer are taken of an Arrow table whose rows are very large, such as those with long vectors.
    """
    columns: Sample = {}
    count = 0
    for whole_chunk in chunks:
        if most_bytes and not count and getattr(whole_chunk, "nbytes", 0):
            rows = min(rows, 1 + most_bytes * len(whole_chunk) // whole_chunk.nbytes)
        chunk = whole_chunk[: rows - count]
        found = _columns_of(chunk)
        for name in columns.keys() - found.keys():
            columns[name] += [None] * len(chunk)
        for name, cells in found.items():
            columns.setdefault(name, [None] * count).extend(cells)
        count += len(chunk)
        if count == rows:
            break
    return columns


def _columns_of(chunk: Any) -> Sample:
    if isinstance(chunk, list):
        names = dict.fromkeys(chain(*chunk))
        return {name: [row.get(name) for row in chunk] for name in names}
    names = chunk.columns if isinstance(chunk, pl.DataFrame) else chunk.column_names
    columns = {name: table_column(chunk, name) for name in names}
    return {name: cells.to_list() if isinstance(cells, pl.Series) else list(cells) for name, cells in columns.items()}
