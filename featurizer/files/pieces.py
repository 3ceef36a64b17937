"""Pieces of a file: consecutive rows, parsed no further than it takes to find where they end.

A piece can be packed and sent to another process, which does the rest of the parsing.
"""

import codecs
import io
from abc import ABC, abstractmethod
from typing import Any, Self

import polars as pl
import pyarrow as pa
import pyarrow.ipc
from pydantic_core import from_json

from ...common.errors import InputError
from ..forking import polars_is_usable


class Piece(ABC):
    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def rows(self) -> Any:
        """Return the rows in a form that a `Featurizer` takes."""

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
    def rows(self) -> Any:
        return pl.DataFrame(self._columns) if polars_is_usable() else self._columns


class JsonLines(Piece):
    """Lines of JSON, of which some may be blank. An error names a line by `source` and its number."""

    def __init__(self, lines: list[bytes], source: str = "", first_number: int = 1) -> None:
        self._lines = lines
        self._source = source
        self._first_number = first_number
        self._length = len(lines) - sum(map(bytes.isspace, lines))
        self._rows: list[dict[str, Any]] | None = None

    def __len__(self) -> int:
        return self._length

    def rows(self) -> list[dict[str, Any]]:
        if self._rows is None:
            where = f"{self._source}, line "
            numbered = enumerate(self._lines, start=self._first_number)
            self._rows = [parse_line(line, f"{where}{number}") for number, line in numbered if not line.isspace()]
        return self._rows

    def pack(self) -> bytes:
        return b"".join(self._lines)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls(io.BytesIO(data).readlines())


KINDS: dict[str, type[Piece]] = {kind.__name__: kind for kind in (Columns, TextCells, JsonLines)}


def parse_line(line: bytes, where: str) -> dict[str, Any]:
    """Return the JSON object on one line. An error starts with `where`."""
    try:
        row = from_json(line.removeprefix(codecs.BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        problem = str(error).replace("at line 1 column", "at character").split(" at line")[0]
        raise InputError(f"{where}: not valid JSON ({problem}). Each line should be one JSON object.") from None
    if not isinstance(row, dict):
        raise InputError(f"{where}: this is not a JSON object. Each line should be one.")
    return row
