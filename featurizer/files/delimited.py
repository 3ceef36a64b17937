"""CSV and TSV files. They are read in blocks of whole lines, and each block goes through these steps:

    bytes as UTF-8 (streams.py) -> a separator of one byte -> the standard quoting (quotes.py) -> cells (cells.py)

The first block also gives the separator and the header (header.py).
"""

import codecs
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, count, islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...common.errors import InputError, LimitError, quote
from .base import RowFile
from .cells import RaggedRow, parse_cells
from .foreign import refuse_by_lines
from .header import HEADER_WITHIN_LINES, SEPARATORS, Layout, find_layout
from .pieces import Piece, TextCells, Unreadable, with_constants
from .prefetch import prefetch
from .quotes import OpenQuote, quotes_for
from .streams import not_text, open_as_utf8

compute: Any = pyarrow.compute  # its functions are made at run time, so a type checker cannot see them

MAX_ROW_BYTES = 2**24
_BLOCK_BYTES = 2**21
_STAND_IN = "\x1f"  # Arrow takes a separator of one byte, so a longer one is replaced by ASCII's unit separator
_LINE = re.compile(rb"(?!\Z)([^\r\n]*)(?:\r\n?|\n|\Z)")


class DelimitedFile(RowFile):
    _absent_positions: Sequence[str] = ()

    def without_positions(self, positions: Sequence[str]) -> Self:
        """Say that a file with no header lacks these positions, so that its later columns have moved up."""
        self._absent_positions = positions
        return self

    def pieces(self, everything: bool = False) -> Generator[Piece | Unreadable, None, None]:
        with closing(prefetch(self._blocks(), depth=1)) as blocks:
            layout, rows = self._read_layout(next(blocks, b""))
            if layout is None:
                if self.part.folder:
                    return
                raise InputError(f"{self.path} is empty.")
            if len(layout.header) == 1 and self.wanted and (everything or self._not_in(layout.header)):
                self._refuse_one_column(layout.header[0], everything)
            positions = self.locate(layout.header, self.wanted, everything)
            for block in self._parse(chain([rows], blocks), layout):
                if isinstance(block, Unreadable):
                    yield block
                    continue
                columns = block.select(list(positions.values())).rename_columns(list(positions))
                yield TextCells(with_constants(columns, self.constants(everything), len(block)))

    def lacks(self) -> list[str]:
        layout = self.layout()
        return self._not_in(layout.header if layout else [])

    def layout(self) -> Layout | None:
        """Return None if the file is empty."""
        with closing(self._blocks()) as blocks:
            return self._read_layout(next(blocks, b""))[0]

    def missing_column(self, name: str, header: Sequence[str]) -> InputError:
        if name.isdecimal() and header[0] == "1":
            return InputError(f"{self.path} has no column {quote(name)}. Its rows have {len(header)} cells.")
        error = super().missing_column(name, header)
        if any(re.fullmatch(r"-?[0-9.]+", cell) for cell in header):
            return InputError(f"{error} If the file has no header, name its columns by position, as in --label 1.")
        return error

    def _not_in(self, header: Sequence[str]) -> list[str]:
        return [name for name in self.wanted if not self.positions_of(name, header)]

    @property
    def _long_separator(self) -> str | None:
        separator = self.dialect.separator
        return separator if separator is not None and len(separator.encode()) > 1 else None

    def _blocks(self) -> Generator[bytes, None, None]:
        """Yield the file as blocks of whole lines."""
        with open_as_utf8(self.path, self.dialect.encoding) as stream:
            rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
            while more := stream.read(_BLOCK_BYTES):
                end = more.rfind(b"\n") + 1 or more.rfind(b"\r") + 1
                if len(more) < _BLOCK_BYTES or not end:  # a short read is the last, which needs no cut
                    rest += more
                else:
                    yield self._with_short_separator(b"".join([rest, memoryview(more)[:end]]))
                    rest = more[end:]
                if not end and len(rest) > MAX_ROW_BYTES:
                    raise LimitError(
                        f"{self.path} has a row of more than {MAX_ROW_BYTES // 2**20} MiB, which is the limit. "
                        f"Shorten the one that starts with {quote(rest[:40].decode(errors='replace'))}, or use Parquet."
                    )
            if rest:
                yield self._with_short_separator(rest)

    def _with_short_separator(self, block: bytes) -> bytes:
        if self._long_separator is None:
            return block
        if _STAND_IN.encode() in block:
            raise InputError(
                f"{self.path} holds the control character 0x1f, so it cannot be read with the separator "
                f"{quote(self._long_separator)}. Remove that character, or save the file with tabs."
            )
        return block.replace(self._long_separator.encode(), _STAND_IN.encode())

    def _read_layout(self, block: bytes) -> tuple[Layout | None, bytes]:
        """Return the layout, and the rows of data in the file's first block."""
        found = list(islice(_LINE.finditer(block), HEADER_WITHIN_LINES))
        lines = [line[1].decode() for line in found]
        if lines and "\0" in lines[0]:
            raise not_text(self.path, self.dialect.encoding)
        refuse_by_lines(self.path, lines)
        separators = _STAND_IN if self._long_separator else self.dialect.separator or SEPARATORS
        layout = find_layout(lines, self.wanted or self.wanted_partitions, separators)
        if layout is None:
            return None, b""
        if self._absent_positions:
            names = (name for name in map(str, count(1)) if name not in self._absent_positions)
            layout = layout._replace(header=list(islice(names, len(layout.header))))
        return layout, block[found[layout.skipped_lines - 1].end() :] if layout.skipped_lines else block

    def _refuse_one_column(self, name: str, everything: bool) -> None:
        """A file may have one column. But if more are needed, the likelier cause is a separator that was not found."""
        has_partitions = everything and self.part.partitions and not self._not_in([name])
        if has_partitions or (self._left_empty and not everything):
            return
        if self.dialect.separator is not None:
            raise InputError(
                f"{self.path} has only one column, since the separator {quote(self.dialect.separator)} is not in its "
                "first line. Give the right one with --separator."
            )
        lacking = "".join(f", and no column {quote(column)}" for column in self._not_in([name])[:1])
        raise InputError(
            f"No separator was found in {self.path}, so it has only one column{lacking}. If its cells are parted by "
            'something other than a tab, comma, semicolon or bar, give that, as in --separator "::" or --separator " ".'
        )

    def _parse(self, blocks: Iterator[bytes], layout: Layout) -> Iterator[pa.RecordBatch | Unreadable]:
        quotes = quotes_for(layout.separator.encode())
        width = len(layout.header)
        lines_before = layout.skipped_lines
        unfinished = b""
        for block in chain(blocks, [None]):
            text = unfinished + (block or b"")
            try:
                rows, unfinished = quotes.standardise(text, width, wait_within=0 if block is None else MAX_ROW_BYTES)
            except OpenQuote as error:
                line = lines_before + _count_lines(text[: error.position]) + 1
                raise InputError(f"{self.path}, line {line}: {error}") from None
            for parsed in parse_cells(rows, layout) if rows and not rows.isspace() else ():
                if isinstance(parsed, RaggedRow):
                    yield Unreadable(
                        f"{self.path}, line {lines_before + parsed.number}: {parsed.cells} cells, where the file has "
                        f"{width} columns. Put quotes round a cell that holds "
                        f"{self._long_separator or layout.separator!r}, and close each quote. If that is not the "
                        "file's separator, give --separator."
                    )
                else:
                    yield self._with_long_separator(parsed) if self._long_separator and b'"' in rows else parsed
            lines_before += _count_lines(rows)

    def _with_long_separator(self, block: pa.RecordBatch) -> pa.RecordBatch:
        """Put the separator back where it was inside quotes."""
        columns = [compute.replace_substring(column, _STAND_IN, self._long_separator) for column in block.columns]
        return pa.record_batch(columns, schema=block.schema)


def _count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # quicker than bytes.count
