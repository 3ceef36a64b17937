"""JSON Lines files. Each line is parsed alone, so no guess about a column's type can change a value."""

import io
from collections.abc import Generator
from itertools import islice

from .base import CHUNK_ROWS, RowFile
from .pieces import JsonLines, Piece, parse_line

__all__ = ["JsonLinesFile", "parse_line"]

_MOST_KEYS_TO_SUGGEST = 10_000


class JsonLinesFile(RowFile):
    def pieces(self, everything: bool = False) -> Generator[Piece, None, None]:
        """Pieces are parsed here only until every wanted column has been seen."""
        unseen = set(self.wanted)
        keys_seen: dict[str, None] = {}
        number = 1
        has_rows = False
        with io.BufferedReader(self.open_decompressed()) as file:
            while lines := list(islice(file, CHUNK_ROWS)):
                piece = JsonLines(lines, str(self.path), number)
                number += len(lines)
                for row in piece.rows() if unseen else ():
                    unseen.difference_update(row)
                    if not unseen:
                        break
                    if len(keys_seen) < _MOST_KEYS_TO_SUGGEST:
                        keys_seen.update(dict.fromkeys(row))
                # Rows may leave keys out, so only the end of the file shows that a column is not there.
                has_rows = has_rows or bool(len(piece))
                if unseen and has_rows and not file.peek(1):
                    raise self.missing_column(min(unseen), list(keys_seen))
                yield piece
