"""What every file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Self

from ...common.errors import InputError, quote, suggest
from ..parsing.names import plain_name
from .dialect import Dialect
from .parts import Part
from .pieces import Piece, Unreadable
from .streams import COMPRESSIONS, open_binary

__all__ = ["CHUNK_ROWS", "COMPRESSIONS", "RowFile", "open_binary"]

CHUNK_ROWS = 16_384


class RowFile(ABC):
    """A file of rows that can be read from its start any number of times, in constant memory.

    `wanted` are the columns that it must have. Partition columns need not be in the file itself.
    """

    def __init__(self, part: Part, wanted: Sequence[str], dialect: Dialect) -> None:
        self.part = part
        self.path = part.path
        self.dialect = dialect
        self.wanted = [name for name in wanted if name not in part.partitions]
        self.wanted_partitions = [name for name in wanted if name in part.partitions]
        self._left_empty: Sequence[str] = ()

    def leaving_empty(self, names: Sequence[str]) -> Self:
        """Let these wanted columns be absent from the file, and so missing in each of its rows."""
        self._left_empty = names
        return self

    @abstractmethod
    def pieces(self, everything: bool = False) -> Generator[Piece | Unreadable, None, None]:
        """Cut the file between rows. A piece has the wanted columns, or with `everything` all of them."""

    @abstractmethod
    def lacks(self) -> list[str]:
        """Return the wanted columns that the file does not have."""

    def constants(self, everything: bool) -> dict[str, str | None]:
        """Return the columns to add to the file's own, each with the one value that all rows have."""
        names = self.part.partitions if everything else self.wanted_partitions
        return {name: self.part.partitions[name] for name in names} | dict.fromkeys(self._left_empty)

    def locate(self, header: Sequence[str], wanted: Sequence[str], everything: bool) -> dict[str, int]:
        """Return the position in the header of each column to read, in the file's order."""
        positions = {}
        for name in wanted:
            found = self.positions_of(name, header)
            if len(found) > 1:
                raise self._repeated_column(name)
            if found:
                positions[name] = found[0]
            elif name not in self._left_empty:
                raise self.missing_column(name, header)
        taken = set(positions.values())
        for position, name in enumerate(header):
            # A file's own column comes before a partition of the same name.
            if (everything or name in self.wanted_partitions) and name and position not in taken:
                if name in positions:
                    raise self._repeated_column(name)
                positions[name] = position
        return dict(sorted(positions.items(), key=lambda column: column[1]))

    def positions_of(self, name: str, header: Sequence[str]) -> list[int]:
        """Find a wanted column by its exact name, or else in any letter case and spacing."""
        return [position for position, cell in enumerate(header) if cell == name] or [
            position
            for position, cell in enumerate(header)
            if plain_name(cell) == plain_name(name) and cell not in self.wanted
        ]

    def missing_column(self, name: str, header: Sequence[str]) -> InputError:
        return InputError(f"{self.path} has no column {quote(name)}. {suggest(name, [*header, *self.part.partitions])}")

    def _repeated_column(self, name: str) -> InputError:
        return InputError(f"{self.path} has more than one column {quote(name)}. Rename all but one.")
