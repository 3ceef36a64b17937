"""What every file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...common.errors import InputError, quote, suggest
from ..parsing.columns import plain_name

CHUNK_ROWS = 16_384


class RowFile(ABC):
    """A file of rows that can be read from its start any number of times, in constant memory.

    `wanted` are the columns that it must have.
    """

    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        self.path, self.wanted = path, wanted

    @abstractmethod
    def chunks(self, everything: bool = False) -> Iterator[Any]:
        """Yield rows in a form that a `Featurizer` takes: the wanted columns, or with `everything` all."""

    def locate(self, header: Sequence[str], everything: bool) -> dict[str, int]:
        """Return the position of each column to read. A wanted name matches in any letter case and spacing."""
        positions = {}
        for name in self.wanted:
            found = [at for at, cell in enumerate(header) if cell == name]
            found = found or [
                at for at, cell in enumerate(header) if plain_name(cell) == plain_name(name) and cell not in self.wanted
            ]
            if not found:
                raise self.lacks(name, header)
            if len(found) > 1:
                raise self._repeats(name)
            positions[name] = found[0]
        for at, cell in enumerate(header if everything else ()):
            if cell and at not in positions.values() and positions.setdefault(cell, at) != at:
                raise self._repeats(cell)
        return dict(sorted(positions.items(), key=lambda column: column[1]))

    def lacks(self, name: str, header: Sequence[str]) -> InputError:
        return InputError(f"{self.path} has no column {quote(name)}. {suggest(name, header)}")

    def _repeats(self, name: str) -> InputError:
        return InputError(f"{self.path} has more than one column {quote(name)}. Rename all but one.")
