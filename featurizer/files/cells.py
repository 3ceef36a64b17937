"""Rows of CSV or TSV in the standard quoting, parsed by Arrow.

Every cell is read as text, so that "007" and "NA" stay what they are.
"""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from .header import Layout

compute: Any = pyarrow.compute  # its functions are made at run time, so a type checker cannot see them

_MOST_SECONDS_TO_RELEASE = 30


class RaggedRow(NamedTuple):
    """A row with the wrong number of `cells`. `number` counts the rows of the text from 1."""

    number: int
    cells: int


def parse_cells(text: bytes, layout: Layout) -> Iterator[pa.RecordBatch | RaggedRow]:
    """Yield the rows that are not blank, in order. A batch has every column, and null for an empty cell."""
    # One of Arrow's own threads may be the last to hold what it was given. If that is a Python object, it takes the
    # GIL to free it, and if Python is exiting by then, that aborts the process. So Arrow gets its own copy of the text.
    copy = pa.allocate_buffer(len(text))
    pa.FixedSizeBufferWriter(copy).write(text)
    names = [str(position) for position in range(len(layout.header))]
    reading = pyarrow.csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False)
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=not text.isascii(),
    )
    parsing = pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=b'"' in text)
    invalid = []
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(copy), reading, parsing, as_text)
    except pa.ArrowInvalid:
        table, invalid = _parse_ragged(copy, layout.separator, reading, as_text)
    start = 0
    for earlier, row in enumerate(invalid):
        stop = row.number - 1 - earlier
        yield from _cleaned(table[start:stop], layout)
        start = stop
        if row.text.strip(f" \t{layout.separator}"):
            yield RaggedRow(row.number, row.actual_columns)
    yield from _cleaned(table[start:], layout)


def _parse_ragged(text: pa.Buffer, separator: str, reading: Any, converting: Any) -> tuple[pa.Table, list[Any]]:
    """Return the rows that have the right number of cells, and Arrow's description of each of the others."""
    invalid: list[pyarrow.csv.InvalidRow] = []
    handler = partial(_set_aside, invalid)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=handler)
    # The handler is a Python object, so this function does not end until Arrow has freed it.
    freed = SimpleQueue()
    watch = weakref.ref(handler, freed.put)
    del handler
    try:
        return pyarrow.csv.open_csv(pa.BufferReader(text), reading, parsing, converting).read_all(), invalid
    finally:
        del parsing
        with suppress(Empty):
            freed.get(timeout=_MOST_SECONDS_TO_RELEASE)
        del watch


def _set_aside(invalid: list[Any], row: pyarrow.csv.InvalidRow) -> str:
    invalid.append(row)
    return "skip"


def _cleaned(table: pa.Table, layout: Layout) -> Iterator[pa.RecordBatch]:
    for block in table.to_batches() if len(table) else ():
        yield _without_blank_rows(_without_leading_spaces(block) if layout.spaced else block)


def _without_leading_spaces(block: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the one space that follows each separator."""
    first, *others = block.columns
    columns = [first]
    for column in others:
        stripped = compute.replace_substring_regex(column, "^ ", "", max_replacements=1)
        columns.append(compute.if_else(compute.equal(stripped, ""), None, stripped))
    return pa.record_batch(columns, schema=block.schema)


def _without_blank_rows(block: pa.RecordBatch) -> pa.RecordBatch:
    if not all(column.null_count for column in block.columns):
        return block
    has_cell = (column.is_valid() for column in block.columns)
    return block.filter(reduce(compute.or_, has_cell))
