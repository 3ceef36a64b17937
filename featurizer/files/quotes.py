r"""Quotes in a CSV or TSV file.

Arrow knows one way to quote: a cell in quotes, with each quote inside it doubled. It takes any other quote at the start
of a cell for that too, and then drops characters or runs rows together. So text with other quotes is rewritten first:

    "say ""hi"" now"    the standard way, which pandas and spreadsheets write    stays as it is
    "say \"hi\" now"    how Spark and MySQL write it                             becomes the standard way
    "iphone 15" case    no quoting at all, which is usual in TSV                 becomes a cell that holds its quotes

Each row is judged alone: it is read in the first of these ways that gives it the file's number of cells. With commas
and semicolons the third is not tried, since those files cannot do without quoting; there an open quote is an error.
"""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...common.errors import InputError, quote

compute: Any = pyarrow.compute  # its functions are made at run time, so a type checker cannot see them

_ALWAYS_QUOTED = (b",", b";")
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_DOUBLED = rb'"(?:[^"]++|"")*+'
_BACKSLASHED = rb'"(?:[^"\\]++|\\.)*+'


class _Syntax(NamedTuple):
    """`cell` matches a cell and what ends it. `unclosed` matches a cell in quotes that the text ends in."""

    cell: re.Pattern[bytes]
    unclosed: re.Pattern[bytes]


class _Row(NamedTuple):
    """The cells as they are written, with their quotes, and where the next row starts."""

    cells: list[bytes]
    end: int


class _Unfinished(Exception):
    """The row may go on in the text that has not been read yet."""


class OpenQuote(InputError):
    """A quote takes in the rows after it. `position` is where its own row starts in the text."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class Quotes:
    """The quoting rules for a separator of one byte."""

    def __init__(self, separator: bytes) -> None:
        self._separator = separator
        self._may_be_unquoted = separator not in _ALWAYS_QUOTED
        mark = rb"\x%02x" % ord(separator)
        bare = rb'[^"%b\r\n][^%b\r\n]*' % (mark, mark)

        def syntax(opened: bytes, closed: bytes = b'"') -> _Syntax:
            cell = re.compile(rb"(%b%b|%b|)(%b|\r\n?|\n|\Z)" % (opened, closed, bare, mark), re.DOTALL)
            return _Syntax(cell, re.compile(opened + rb"\Z", re.DOTALL))

        self._doubled = syntax(_DOUBLED)
        self._backslashed = syntax(_BACKSLASHED)
        self._as_arrow_reads = syntax(_DOUBLED, rb'(?:"[^%b\r\n]*|\Z)' % mark)

        # A simple cell leaves no doubt: it is on one line, and has no backslash before a quote.
        doubtful = rb'"\r\n' + (mark if self._may_be_unquoted else b"")
        simple = rb'(?:"(?:[^\\%b]|""|\\[^%b])*"|%b|)' % (doubtful, doubtful, bare)
        self._all_simple = (rb"\A(?:%b[%b\r\n])*%b\z" % (simple, mark, simple)).decode()
        simple = simple.replace(b')*"', b')*+"')  # for `re`, which would keep a way back for each character
        self._simple_lines = re.compile(rb'(?:(?:[^"\r\n]*+|%b(?:%b%b)*+)[\r\n])*+' % (simple, mark, simple))
        standard = rb'(?:"(?:[^"]|"")*"|[^"%b\r\n]*)' % mark
        self._all_standard = (rb"\A(?:%b(?:%b|\r?\n))*\z" % (standard, mark)).decode()
        self._quoted_cell = re.compile(_DOUBLED + b'"')

    def split(self, line: bytes) -> list[bytes]:
        """Return the cells of a line that stands alone, without their quotes."""
        if b'"' not in line:
            return line.split(self._separator)
        row = self._parse(self._doubled, line, 0) or self._parse(self._backslashed, line, 0)
        if row is None and not self._may_be_unquoted:
            row = self._parse(self._as_arrow_reads, line, 0)
        cells = row.cells if row else line.split(self._separator)
        return [cell[1:-1].replace(b'""', b'"') if self._quoted_cell.fullmatch(cell) else cell for cell in cells]

    def standardise(self, text: bytes, width: int, wait_within: int) -> tuple[bytes, bytes]:
        """Return the whole rows of some lines in the standard quoting, and the lines of an unfinished last row.

        Rows have `width` cells. Only a row of fewer than `wait_within` bytes may be left unfinished.
        """
        if b'"' not in text or compute.match_substring_regex(pa.scalar(text), self._all_simple).as_py():
            return text, b""
        start = self._standard_start(text, width)
        done = [text[:start]]
        while start < len(text):
            end = self._simple_lines.match(text, start).end()  # pyright: ignore[reportOptionalMemberAccess]
            if end > start:
                done.append(text[start:end])
            else:
                try:
                    row = self._standard_row(text, start, width, may_go_on=len(text) - start < wait_within)
                except _Unfinished:
                    break
                done.append(self._separator.join(row.cells) + b"\n")
                end = row.end
            start = end
        return b"".join(done), text[start:]

    def _standard_start(self, text: bytes, width: int) -> int:
        """Return the length of the text's whole rows if `_standard_row` would leave them all as they are, or else 0.

        This is the quick way for a file with many cells of several lines. A place is inside quotes if an odd number
        of quotes come before it.
        """
        characters = np.frombuffer(text, np.uint8)
        is_inside = np.logical_xor.accumulate(characters == ord('"'))
        line_ends = np.flatnonzero(characters == ord("\n"))
        last_lines = np.flatnonzero(~is_inside[line_ends])  # of each row
        if not len(last_lines):
            return 0
        line_ends = line_ends[: last_lines[-1] + 1]
        separators = np.flatnonzero(characters == ord(self._separator))
        cells_by_row = np.diff(separators[~is_inside[separators]].searchsorted(line_ends[last_lines]), prepend=0) + 1
        cells_by_line = np.diff(separators.searchsorted(line_ends), prepend=0) + 1
        is_blank = np.diff(line_ends, prepend=-1) <= 1 + (characters[line_ends - 1] == ord("\r"))
        is_no_row = (cells_by_line != width) & ~is_blank
        has_line_that_is_no_row = np.diff(np.cumsum(is_no_row)[last_lines], prepend=0) > 0
        is_one_line = np.diff(last_lines, prepend=-1) == 1
        if not ((cells_by_row == width) & (is_one_line | has_line_that_is_no_row)).all():
            return 0
        end = int(line_ends[-1]) + 1
        return end if compute.match_substring_regex(pa.scalar(text[:end]), self._all_standard).as_py() else 0

    def _standard_row(self, text: bytes, start: int, width: int, may_go_on: bool) -> _Row:
        row = self._parse(self._doubled, text, start, may_go_on)
        if row and self._is_one_row(row.cells, width):
            return row
        row = self._parse(self._backslashed, text, start, may_go_on)
        if row and self._is_one_row(row.cells, width):
            return row._replace(cells=list(map(_without_backslashes, row.cells)))
        if self._may_be_unquoted:
            line = _LINE.match(text, start)
            assert line is not None
            cells = line[1].split(self._separator)
            return _Row([cell if self._quoted_cell.fullmatch(cell) else _in_quotes(cell) for cell in cells], line.end())
        row = self._parse(self._as_arrow_reads, text, start)
        assert row is not None
        for cell in row.cells:
            first, *others = cell.splitlines(keepends=True) or [b""]
            if first.endswith((b"\n", b"\r")):
                shown = quote(first[1:41].rstrip().decode(errors="replace"))
                taken = f", and takes in the {len(others):,} rows after it" if others else ""
                advice = "Close it, and double any quote inside a cell."
                raise OpenQuote(f"a quote before {shown} is open{taken}. {advice}", start)
        *cells, last = row.cells
        is_cut = self._doubled.unclosed.match(last)  # the file ends inside this cell
        return row._replace(cells=[*cells, last + b'"']) if is_cut else row

    def _parse(self, syntax: _Syntax, text: bytes, position: int, may_go_on: bool = False) -> _Row | None:
        """Return the row that starts at a position, or None if it is not written in this syntax."""
        cells = []
        while found := syntax.cell.match(text, position):
            cells.append(found[1])
            position = found.end()
            if found[2] != self._separator:
                return _Row(cells, position)
        if may_go_on and syntax.unclosed.match(text, position):
            raise _Unfinished
        return None

    def _is_one_row(self, cells: list[bytes], width: int) -> bool:
        """Two stray quotes can look like a cell of several lines. Each of its lines is then a whole row."""
        if len(cells) != width:
            return False
        lines = [line.split(self._separator) for line in self._separator.join(cells).splitlines() if line]
        if width == 1 or len(lines) == 1 or any(len(line) != width for line in lines):
            return True
        # A text may have just so many separators on each line. But then no other column looks alike in all the lines.
        looks = _shape if width == 2 and not self._may_be_unquoted else _kind
        columns = (column for column in zip(*lines, strict=True) if b'"' not in b"".join(column) or _is_quoted(column))
        return not any(len(set(map(looks, column))) == 1 for column in columns)


@cache
def quotes_for(separator: bytes) -> Quotes:
    return Quotes(separator)


def _in_quotes(cell: bytes) -> bytes:
    return b'"%b"' % cell.replace(b'"', b'""') if cell.startswith(b'"') else cell


def _without_backslashes(cell: bytes) -> bytes:
    if not cell.startswith(b'"'):
        return cell
    return b'"%b"' % re.sub(rb'\\(["\\])', rb"\1", cell[1:-1]).replace(b'"', b'""')


def _is_quoted(column: tuple[bytes, ...]) -> bool:
    return all(len(cell) > 1 and cell[0] == cell[-1] == ord('"') for cell in column)


def _shape(cell: bytes) -> bytes:
    """
    >>> _shape(b"user_17"), _shape(b"-1")
    (b'a_9', b'9')
    """
    return re.sub(rb"[A-Za-z]+", b"a", re.sub(rb"-?[0-9.]*[0-9]", b"9", cell))


def _kind(cell: bytes) -> str:
    """Cells of one column are of one kind, even if they are hashes, which differ in shape."""
    if not cell:
        return "blank"
    return "number" if _shape(cell) == b"9" else "text"
