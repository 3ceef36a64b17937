"""JSON Lines files. Each line is parsed alone, so no guess about a column's type can change a value."""

import codecs
import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from ...common.errors import InputError
from .base import CHUNK_ROWS, RowFile


def parse_line(line: bytes, where: str) -> dict[str, Any]:
    try:
        row = from_json(line.removeprefix(codecs.BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        problem = str(error).replace("at line 1 column", "at character").split(" at line")[0]
        raise InputError(f"{where}: not valid JSON ({problem}). Each line should be one JSON object.") from None
    if not isinstance(row, dict):
        raise InputError(f"{where}: this is not a JSON object. Each line should be one.")
    return row


class JsonLinesFile(RowFile):
    def chunks(self, everything: bool = False) -> Iterator[list[dict[str, Any]]]:
        keys: dict[str, None] = {}
        unseen, rows, source = set(self.wanted), [], f"{self.path}, line "
        with io.BufferedReader(pa.input_stream(str(self.path))) as lines:
            for number, line in enumerate(lines, start=1):
                if line.isspace():
                    continue
                if len(rows) == CHUNK_ROWS:
                    yield rows
                    rows = []
                rows.append(row := parse_line(line, f"{source}{number}"))
                if unseen:
                    unseen.difference_update(row)
                    keys.update(dict.fromkeys(row) if len(keys) < 10_000 else {})
        # Rows may leave keys out, so only the end of the file shows that a column is not there.
        if rows and unseen:
            raise self.lacks(min(unseen), list(keys))
        if rows:
            yield rows
