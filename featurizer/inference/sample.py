"""The first rows of a stream, to infer or fit a spec from."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import polars as pl

from ..parsing.columns import table_column

SAMPLE_ROWS = 50_000

Sample = dict[str, list[Any]]


def take_sample(chunks: Iterable[Any], rows: int = SAMPLE_ROWS) -> Sample:
    """Return the first rows as columns of equal length, with None where a row lacks the key."""
    columns: Sample = {}
    count = 0
    for whole_chunk in chunks:
        chunk = whole_chunk[: rows - count]
        for name, cells in _columns_of(chunk, list(columns)).items():
            columns.setdefault(name, [None] * count).extend(cells)
        count += len(chunk)
        if count == rows:
            break
    return columns


def _columns_of(chunk: Any, earlier_names: list[str]) -> Sample:
    if isinstance(chunk, list):
        names = dict.fromkeys(chain(earlier_names, *chunk))
        return {name: [row.get(name) for row in chunk] for name in names}
    names = chunk.columns if isinstance(chunk, pl.DataFrame) else chunk.column_names
    columns = {name: table_column(chunk, name) for name in names}
    return {name: cells.to_list() if isinstance(cells, pl.Series) else list(cells) for name, cells in columns.items()}
