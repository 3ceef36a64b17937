"""Pieces of a file: consecutive rows, parsed no further than it takes to find where they end.

A piece can be packed and sent to another process, which does the rest of the parsing.
"""

import codecs
import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Self

import polars as pl
import pyarrow as pa
import pyarrow.ipc
from pydantic_core import from_json, to_json

from ...common.errors import CellError, InputError
from ..forking import polars_is_usable


class RowError(CellError):
    """A row that cannot be cut into cells. Its `problem` says where it is."""

    def __str__(self) -> str:
        return self.problem


class Unreadable:
    """Stands in a file's order for one row that cannot be cut into cells, so that it can be counted and skipped."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __len__(self) -> int:
        return 1

    def runs(self) -> Iterator[Any]:
        yield self


class Piece(ABC):
    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def rows(self) -> Any:
        """Return the rows in a form that a `Featurizer` takes. They are parsed once, and kept."""

    def runs(self) -> Iterator[Any]:
        """Yield the readable rows in runs, as `rows` gives them, and an `Unreadable` for each of the others."""
        yield self.rows()

    @abstractmethod
    def pack(self) -> bytes: ...

    @classmethod
    @abstractmethod
    def unpack(cls, data: bytes) -> Self: ...


class Columns(Piece):
    def __init__(self, columns: pa.RecordBatch) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns)

    def rows(self) -> Any:
        return self._columns

    def pack(self) -> bytes:
        sink = pa.BufferOutputStream()
        with pyarrow.ipc.new_stream(sink, self._columns.schema) as writer:
            writer.write_batch(self._columns)
        return sink.getvalue().to_pybytes()

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls(pyarrow.ipc.open_stream(data).read_next_batch())


class TextCells(Columns):
    _frame: pl.DataFrame | None = None

    def rows(self) -> Any:
        if not polars_is_usable():
            return self._columns
        if self._frame is None:
            self._frame = pl.DataFrame(self._columns)
        return self._frame


class JsonLines(Piece):
    """Lines of JSON, of which some may be blank. An error names a line by `source` and its number.

    `constants` are added to each row that does not have them itself.
    """

    def __init__(
        self, lines: list[bytes], constants: dict[str, str | None], source: str = "", first_number: int = 1
    ) -> None:
        self._lines = lines
        self._constants = constants
        self._source = source
        self._first_number = first_number
        self._length = len(lines) - sum(map(bytes.isspace, lines))
        self._runs: list[list[dict[str, Any]] | Unreadable] | None = None

    def __len__(self) -> int:
        return self._length

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for run in self.runs():
            if isinstance(run, Unreadable):
                raise InputError(run.message)
            rows += run
        return rows

    def runs(self) -> Iterator[Any]:
        if self._runs is None:
            self._runs = []
            for kind, group in groupby(self._parse(), type):
                rows = list(group)
                self._runs += rows if kind is Unreadable else [rows]
        return iter(self._runs)

    def _parse(self) -> Iterator[Any]:
        where = f"{self._source}, line "
        for number, line in enumerate(self._lines, start=self._first_number):
            if not line.isspace():
                try:
                    row = parse_line(line, f"{where}{number}")
                except InputError as error:
                    yield Unreadable(str(error))
                else:
                    yield self._constants | row if self._constants else row

    def pack(self) -> bytes:
        return b"".join([to_json(self._constants), b"\n", *self._lines])

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        constants, *lines = io.BytesIO(data).readlines()
        return cls(lines, from_json(constants))


KINDS: dict[str, type[Piece]] = {kind.__name__: kind for kind in (Columns, TextCells, JsonLines)}


def with_constants(columns: pa.RecordBatch, constants: dict[str, str | None], rows: int) -> pa.RecordBatch:
    """Add a column of text for each constant whose name the columns do not have."""
    for name, value in constants.items():
        if name not in columns.schema.names:
            column = pa.repeat(pa.scalar(value, pa.string()), rows)
            columns = columns.append_column(name, column) if columns.num_columns else pa.record_batch({name: column})
    return columns


def parse_line(line: bytes, where: str) -> dict[str, Any]:
    """Return the JSON object on one line. An error starts with `where`."""
    try:
        row = from_json(line.removeprefix(codecs.BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        if b"\0" in line or line.decode(errors="ignore").encode() != line:
            raise InputError(
                f"{where}: not valid JSON, since it is not UTF-8 text. A file can take --encoding."
            ) from None
        problem = str(error).replace("at line 1 column", "at character").split(" at line")[0]
        raise InputError(f"{where}: not valid JSON ({problem}). {_advice(line)}") from None
    if not isinstance(row, dict):
        raise InputError(f"{where}: this is not a JSON object. {_advice(line)}")
    return row


def _advice(line: bytes) -> str:
    is_array = line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    return "Each line should be one JSON object." + " `jq -c '.[]'` makes such lines of an array." * is_array
