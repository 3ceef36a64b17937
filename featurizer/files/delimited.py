"""CSV and TSV files. Every cell is read as text, so that "007" and "NA" stay what they are."""

import csv
import io
import weakref
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial, reduce
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from ...common.errors import InputError
from .base import RowFile
from .header import HEADER_WITHIN_LINES, Layout, find_layout
from .pieces import Piece, TextCells

compute: Any = pyarrow.compute  # its functions are made at run time, so a type checker cannot see them

_BLOCK_BYTES = 2**21
_MOST_SECONDS_TO_RELEASE = 30


class DelimitedFile(RowFile):
    def pieces(self, everything: bool = False) -> Generator[Piece, None, None]:
        lines = self._first_lines()
        layout = find_layout(lines, self.wanted)
        if layout is None:
            raise InputError(f"{self.path} is empty.")
        positions = self.locate(layout.header, everything)
        if layout.skipped_lines == len(lines) < HEADER_WITHIN_LINES:  # the header is the last line
            return
        with closing(self._blocks(layout)) as blocks:
            for block in blocks:
                self._refuse_open_quote(block, layout)
                cleaned = _without_blank_rows(_without_leading_spaces(block) if layout.spaced else block)
                yield TextCells(cleaned.select(list(positions.values())).rename_columns(list(positions)))

    def _first_lines(self) -> list[str]:
        with io.TextIOWrapper(self.open_decompressed(), encoding="utf-8-sig") as text:
            lines = iter(partial(text.readline, csv.field_size_limit()), "")
            return list(islice(lines, HEADER_WITHIN_LINES))

    def _blocks(self, layout: Layout) -> Generator[pa.RecordBatch, None, None]:
        """Yield the rows as Arrow parses them, with every column, and null for an empty cell."""
        names = [str(position) for position in range(len(layout.header))]
        reading = pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=layout.skipped_lines, block_size=_BLOCK_BYTES, use_threads=False
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        ragged: list[pyarrow.csv.InvalidRow] = []
        handler = partial(_skip_if_blank, layout.separator, ragged)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=handler
        )
        # One of Arrow's own threads may be the last to hold the handler, and takes the GIL to free it. If Python is
        # exiting by then, that aborts the process. So this function does not end until the handler has been freed.
        freed = SimpleQueue()
        watch = weakref.ref(handler, freed.put)
        del handler
        try:
            yield from pyarrow.csv.open_csv(self.open_decompressed(), reading, parsing, as_text)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise InputError(
                f"{self.path}, line {ragged[0].number}: {ragged[0].actual_columns} cells, where the file has "
                f"{len(names)} columns. Put quotes round a cell that holds {layout.separator!r}, and close each quote."
            ) from None
        finally:
            del parsing
            with suppress(Empty):
                freed.get(timeout=_MOST_SECONDS_TO_RELEASE)
            del watch

    def _refuse_open_quote(self, block: pa.RecordBatch, layout: Layout) -> None:
        """A stray quote makes one cell of the rows after it. Such a cell has a row's worth of separators per line."""
        for name, column in zip(layout.header, block.columns, strict=True):
            if column.null_count == len(column) or b"\n" not in column.buffers()[2].to_pybytes():
                continue
            for cell in filter(None, column.to_pylist()):
                breaks = cell.rstrip().count("\n")
                separators = cell.count(layout.separator)
                if separators > 1 and separators == breaks * (len(layout.header) - 1):
                    raise InputError(
                        f"{self.path}, column {name!r}: a quote before {cell.splitlines()[0][:40]!r} is open, "
                        f"and takes in the {breaks} rows after it. Close it, and double any quote inside a cell."
                    )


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
