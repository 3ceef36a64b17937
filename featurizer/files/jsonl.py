"""JSON Lines files. Each line is parsed alone, so no guess about a column's type can change a value."""

import codecs
import io
from collections.abc import Generator
from typing import Any

from pydantic_core import from_json

from ...common.errors import InputError
from .base import CHUNK_ROWS, RowFile

_MOST_KEYS_TO_SUGGEST = 10_000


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


class JsonLinesFile(RowFile):
    def chunks(self, everything: bool = False) -> Generator[list[dict[str, Any]], None, None]:
        unseen = set(self.wanted)
        keys_seen: dict[str, None] = {}
        rows = []
        where = f"{self.path}, line "
        with io.BufferedReader(self.open_decompressed()) as lines:
            for number, line in enumerate(lines, start=1):
                if line.isspace():
                    continue
                if len(rows) == CHUNK_ROWS:
                    yield rows
                    rows = []
                row = parse_line(line, f"{where}{number}")
                rows.append(row)
                if unseen:
                    unseen.difference_update(row)
                    if len(keys_seen) < _MOST_KEYS_TO_SUGGEST:
                        keys_seen.update(dict.fromkeys(row))
        # Rows may leave keys out, so only the end of the file shows that a column is not there.
        if rows and unseen:
            raise self.missing_column(min(unseen), list(keys_seen))
        if rows:
            yield rows
