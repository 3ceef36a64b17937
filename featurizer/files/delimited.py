"""CSV and TSV files. Every cell is read as text, so that "007" and "NA" stay what they are."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.csv

from ...common.errors import InputError
from ..parsing.columns import plain_name
from .base import RowFile

SEPARATORS = "\t,;|"
HEADER_WITHIN_LINES = 50
_BLOCK_BYTES = 2**21


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    skipped_lines: int
    spaced: bool  # whether a space follows every separator, and so is no part of a cell


class DelimitedFile(RowFile):
    def chunks(self, everything: bool = False) -> Iterator[pl.DataFrame]:
        lines = self._first_lines()
        layout = self._find_header(lines)
        positions = self.locate(layout.header, everything)
        if layout.skipped_lines == len(lines) < HEADER_WITHIN_LINES:
            return
        names, ragged = [str(at) for at in range(len(layout.header))], []

        unread = [names[at] for at in set(range(len(names))).difference(positions.values())]

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f" \t{layout.separator}"):
                return "skip"
            ragged.append(row)
            return "error"

        reading = pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=layout.skipped_lines, block_size=_BLOCK_BYTES, use_threads=False
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        try:
            with pyarrow.csv.open_csv(self.path, reading, parsing, as_text) as blocks:
                for block in blocks:
                    self._refuse_swallowed_rows(block, layout)
                    frame = pl.DataFrame(block)
                    if layout.spaced:
                        frame = frame.with_columns(pl.exclude("0").str.strip_prefix(" ").replace("", None))
                    if all(column.null_count() for column in frame.iter_columns()):
                        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
                    frame = frame.drop(unread) if unread else frame
                    frame.columns = list(positions)
                    yield frame
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise InputError(
                f"{self.path}, line {ragged[0].number}: {ragged[0].actual_columns} cells, where the file has "
                f"{len(names)} columns. Put quotes round a cell that holds {layout.separator!r}, and close each quote."
            ) from None

    def _first_lines(self) -> list[str]:
        with io.TextIOWrapper(pa.input_stream(str(self.path)), encoding="utf-8-sig") as text:
            return list(islice(iter(lambda: text.readline(csv.field_size_limit()), ""), HEADER_WITHIN_LINES))

    def _find_header(self, lines: list[str]) -> _Layout:
        """Pick the line and the separator that show the most wanted columns.

        A sniffer knows no names, and takes rows that do not fit its guess for a title, dropping them in silence.
        """
        layouts = [
            _layout(line, separator, number)
            for number, line in enumerate(lines, start=1)
            if line.strip(f" \n{SEPARATORS}")
            for separator in SEPARATORS
        ]
        if not layouts:
            raise InputError(f"{self.path} is empty.")
        if all(name.isdecimal() for name in self.wanted):
            return _by_position(max(layouts[: len(SEPARATORS)], key=lambda layout: len(layout.header)))
        wanted = set(map(plain_name, self.wanted))
        best = max(layouts, key=lambda layout: len(wanted.intersection(map(plain_name, layout.header))))
        if wanted.isdisjoint(map(plain_name, best.header)):
            return max(layouts[: 3 * len(SEPARATORS)], key=lambda layout: len(layout.header))
        # In a file of one column every separator finds the name; take one that its cells do not hold.
        unused = [separator for separator in SEPARATORS if not any(separator in line for line in lines)]
        return best._replace(separator=unused[0]) if len(best.header) == 1 and unused else best

    def _refuse_swallowed_rows(self, block: pa.RecordBatch, layout: _Layout) -> None:
        """A stray quote makes one cell of the rows after it. Such a cell has a row's worth of separators per line."""
        for name, column in zip(layout.header, block.columns, strict=True):
            if column.null_count < len(column) and b"\n" in column.buffers()[2].to_pybytes():
                for cell in filter(None, column.to_pylist()):
                    breaks, separators = cell.rstrip().count("\n"), cell.count(layout.separator)
                    if separators > 1 and separators == breaks * (len(layout.header) - 1):
                        raise InputError(
                            f"{self.path}, column {name!r}: a quote before {cell.splitlines()[0][:40]!r} is open, "
                            f"and takes in the {breaks} rows after it. Close it, and double any quote inside a cell."
                        )


def _layout(line: str, separator: str, number: int) -> _Layout:
    cells = next(csv.reader([line], delimiter=separator))
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]) and not cells[0].startswith(" ")
    return _Layout(separator, [cell.strip() for cell in cells], number, spaced)


def _by_position(first_row: _Layout) -> _Layout:
    width = len(first_row.header)
    counts = [[str(start + at) for at in range(width)] for start in (0, 1)]
    if width > 2 and first_row.header in counts:  # pandas writes unnamed columns so
        return first_row
    return first_row._replace(header=counts[1], skipped_lines=first_row.skipped_lines - 1)
