"""Rows of CSV or TSV in the standard quoting, parsed by Arrow.

Every cell is read as text, so that "007" and "NA" stay what they are.
"""

import weakref
from contextlib import suppress
from functools import partial, reduce
from queue import Empty, SimpleQueue
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from ...common.errors import InputError
from .header import Layout

compute: Any = pyarrow.compute  # its functions are made at run time, so a type checker cannot see them

_MOST_SECONDS_TO_RELEASE = 30


class RaggedRow(InputError):
    """A row has the wrong number of `cells`. `number` counts the rows of the text from 1."""

    def __init__(self, number: int, cells: int) -> None:
        super().__init__(number, cells)
        self.number = number
        self.cells = cells


def parse_cells(text: bytes, layout: Layout) -> list[pa.RecordBatch]:
    """Return the rows that are not blank, with every column, and null for an empty cell."""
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
    try:
        blocks = pyarrow.csv.read_csv(pa.BufferReader(copy), reading, parsing, as_text).to_batches()
    except pa.ArrowInvalid:
        blocks = _parse_ragged(copy, layout.separator, reading, as_text)
    return [_without_blank_rows(_without_leading_spaces(block) if layout.spaced else block) for block in blocks]


def _parse_ragged(text: pa.Buffer, separator: str, reading: Any, converting: Any) -> list[pa.RecordBatch]:
    """Parse text in which a row has the wrong number of cells. That is an error unless the row is blank."""
    ragged: list[pyarrow.csv.InvalidRow] = []
    handler = partial(_skip_if_blank, separator, ragged)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=handler)
    # The handler is a Python object, so this function does not end until Arrow has freed it.
    freed = SimpleQueue()
    watch = weakref.ref(handler, freed.put)
    del handler
    try:
        return list(pyarrow.csv.open_csv(pa.BufferReader(text), reading, parsing, converting))
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise RaggedRow(ragged[0].number, ragged[0].actual_columns) from None
    finally:
        del parsing
        with suppress(Empty):
            freed.get(timeout=_MOST_SECONDS_TO_RELEASE)
        del watch


def _skip_if_blank(separator: str, ragged: list[Any], row: pyarrow.csv.InvalidRow) -> str:
    """Tell Arrow what to do with a row that has the wrong number of cells. If it is not blank, keep it in `ragged`."""
    if not row.text.strip(f" \t{separator}"):
        return "skip"
    ragged.append(row)
    return "error"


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
