"""JSON Lines files. Each line is parsed alone, so no guess about a column's type can change a value."""

import io
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any

from ..parsing.nested import flatten, has_path
from .base import CHUNK_ROWS, RowFile
from .pieces import JsonLines, Piece, Unreadable, parse_line
from .streams import open_as_utf8

__all__ = ["JsonLinesFile", "parse_line"]

_ROWS_TO_SUGGEST_FROM = 100


class JsonLinesFile(RowFile):
    def pieces(self, everything: bool = False) -> Generator[Piece, None, None]:
        """Pieces are parsed here only until every wanted column has been seen."""
        unseen = [name for name in self.wanted if name not in self._left_empty]
        first_rows: list[dict[str, Any]] = []
        constants = {name: value for name, value in self.constants(everything).items() if name in self.part.partitions}
        for piece, is_last in self._cut(constants):
            if unseen:
                unseen = _not_in(_readable(piece), unseen)
                first_rows = first_rows or _readable(piece)[:_ROWS_TO_SUGGEST_FROM]
            # Rows may leave keys out, so only the end of the file shows that a column is not there.
            if unseen and first_rows and is_last:
                piece.rows()  # an unreadable line may be the one that has the column, so that is reported first
                columns = {key: [row.get(key) for row in first_rows] for row in first_rows for key in row}
                raise self.missing_column(min(unseen), list(flatten(columns)))
            yield piece

    def lacks(self) -> list[str]:
        unseen = self.wanted
        for piece, _ in self._cut({}):
            unseen = _not_in(_readable(piece), unseen)
            if not unseen:
                break
        return unseen

    def _cut(self, constants: dict[str, str | None]) -> Iterator[tuple[JsonLines, bool]]:
        """Yield each piece, and whether it is the last."""
        number = 1
        with open_as_utf8(self.path, self.dialect.encoding) as stream, io.BufferedReader(stream) as file:
            while lines := list(islice(file, CHUNK_ROWS)):
                yield JsonLines(lines, constants, str(self.path), number), not file.peek(1)
                number += len(lines)


def _readable(piece: Piece) -> list[dict[str, Any]]:
    return [row for run in piece.runs() if not isinstance(run, Unreadable) for row in run]


def _not_in(rows: list[dict[str, Any]], names: list[str]) -> list[str]:
    return [name for name in names if not any(name in row or ("." in name and has_path(row, name)) for row in rows)]
