"""What every file format provides."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...common.errors import InputError, quote, suggest
from ..parsing.names import plain_name
from .pieces import Piece

CHUNK_ROWS = 16_384

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}


def open_binary(path: str | os.PathLike[str], mode: str = "rb") -> pa.OSFile:
    """Open a file for pyarrow. Given the name itself, pyarrow would refuse one that is not UTF-8."""
    return pa.OSFile(os.fsencode(path), mode)


class RowFile(ABC):
    """A file of rows that can be read from its start any number of times, in constant memory.

    `wanted` are the columns that it must have.
    """

    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        self.path = path
        self.wanted = wanted

    @abstractmethod
    def pieces(self, everything: bool = False) -> Generator[Piece, None, None]:
        """Cut the file between rows. A piece has the wanted columns, or with `everything` all of them."""

    def chunks(self, everything: bool = False) -> Generator[Any, None, None]:
        """Yield the rows of each piece, in a form that a `Featurizer` takes."""
        with closing(self.pieces(everything)) as pieces:
            for piece in pieces:
                yield piece.rows()

    def open_decompressed(self) -> pa.NativeFile:
        """Return the file's bytes, decompressed if its name ends in .gz or the like."""
        return pa.input_stream(open_binary(self.path), compression=COMPRESSIONS.get(self.path.suffix))

    def locate(self, header: Sequence[str], everything: bool) -> dict[str, int]:
        """Return the position in the header of each column to read, in the file's order."""
        positions = {name: self._position_of(name, header) for name in self.wanted}
        if everything:
            taken = set(positions.values())
            for position, name in enumerate(header):
                if name and position not in taken:
                    if name in positions:
                        raise self._repeated_column(name)
                    positions[name] = position
        return dict(sorted(positions.items(), key=lambda column: column[1]))

    def missing_column(self, name: str, header: Sequence[str]) -> InputError:
        return InputError(f"{self.path} has no column {quote(name)}. {suggest(name, header)}")

    def _position_of(self, name: str, header: Sequence[str]) -> int:
        """Find a wanted column by its exact name, or else in any letter case and spacing."""
        found = [position for position, cell in enumerate(header) if cell == name]
        if not found:
            found = [
                position
                for position, cell in enumerate(header)
                if plain_name(cell) == plain_name(name) and cell not in self.wanted
            ]
        if not found:
            raise self.missing_column(name, header)
        if len(found) > 1:
            raise self._repeated_column(name)
        return found[0]

    def _repeated_column(self, name: str) -> InputError:
        return InputError(f"{self.path} has more than one column {quote(name)}. Rename all but one.")
