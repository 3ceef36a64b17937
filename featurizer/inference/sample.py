"""The first rows of a stream, to infer or fit a spec from."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import polars as pl

SAMPLE_ROWS = 50_000

Sample = dict[str, list[Any]]


def take_sample(chunks: Iterable[Any], rows: int = SAMPLE_ROWS) -> Sample:
    """Return columns of equal length, with None where a row lacks the key."""
    columns: Sample = {}
    count = 0
    for chunk in chunks:
        chunk = chunk[: rows - count]
        if isinstance(chunk, list):
            keys = dict.fromkeys(chain(columns, *chunk))
            cells = {key: [row.get(key) for row in chunk] for key in keys}
        else:
            cells = pl.DataFrame(chunk).to_dict(as_series=False)
        for column, values in cells.items():
            columns.setdefault(column, [None] * count).extend(values)
        if (count := count + len(chunk)) == rows:
            break
    return columns
