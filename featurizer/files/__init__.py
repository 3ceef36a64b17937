"""Streaming readers for files of rows. A new format is a file here and a line in `FORMATS`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, islice
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from ...common.errors import CellError, InputError
from ..batch import Batch
from ..featurizer import Featurizer
from .base import RowFile
from .delimited import DelimitedFile
from .jsonl import JsonLinesFile
from .parquet import ParquetFile
from .pieces import Piece
from .prefetch import prefetch

Skip = Callable[[InputError], None]

FORMATS: dict[str, type[RowFile]] = {
    ".parquet": ParquetFile,
    ".pq": ParquetFile,
    ".jsonl": JsonLinesFile,
    ".ndjson": JsonLinesFile,
    ".json": JsonLinesFile,
}


class Helpers(Protocol):
    """Processes that featurize a piece of a file each. `count` includes this one."""

    count: int

    def featurize(self, featurizer: Featurizer, pieces: list[Piece], held_out: list[int]) -> list[Batch | None]:
        """Return the batch of each piece, or None for a piece that has a bad row."""
        ...


def read_rows(
    path: str | PathLike[str], wanted: Sequence[str], *, everything: bool = False
) -> Generator[Any, None, None]:
    """Yield a file's rows in chunks: the `wanted` columns, or with `everything` all of them.

    The name's ending gives the format. A file with any other ending is read as CSV or TSV.
    """
    return _read(path, wanted, lambda file: file.chunks(everything))


def _read(
    path: str | PathLike[str], wanted: Sequence[str], read: Callable[[RowFile], Generator[Any, None, None]]
) -> Generator[Any, None, None]:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a regular file' if path.exists() else 'there is no such file'}.")
    try:
        with closing(read(_format_of(path)(path, wanted))) as chunks:
            yield from filter(len, chunks)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not UTF-8 text. Save it as UTF-8; if compressed, end its name in .gz."
            ) from None
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None


def read_batches(
    path: str | PathLike[str],
    featurizer: Featurizer,
    *,
    held_out: int = 0,
    skip: Skip | None = None,
    helpers: Helpers | None = None,
) -> Generator[Batch, None, None]:
    """Yield a file's rows, featurized, in large batches. One thread reads ahead, and another featurizes.

    A bad row raises `CellError`. With `skip`, that error is passed to `skip` instead, and the row is left out.
    `held_out` is the featurizer's option, counted from the file's first row. `helpers` share the work.
    """
    with closing(prefetch(_featurize_file(path, featurizer, held_out, helpers))) as results:
        for result in results:
            if isinstance(result, Batch):
                yield result
            elif skip is None:
                raise result
            else:
                skip(result)


@contextmanager
def counting_rows(source: str, before: int = 0) -> Iterator[None]:
    """Make a `CellError` name its source, and count rows as people do: from 1, after the header.

    `before` is the number of rows that came before those being read.
    """
    try:
        yield
    except CellError as error:
        raise CellError(before + error.row + 1, error.column, error.problem, source) from None


def _format_of(path: Path) -> type[RowFile]:
    for suffix in reversed(path.suffixes[-2:]):  # the last may be .gz
        if suffix.lower() in FORMATS:
            return FORMATS[suffix.lower()]
    return DelimitedFile


def _featurize_file(
    path: str | PathLike[str], featurizer: Featurizer, held_out: int, helpers: Helpers | None
) -> Generator[Batch | CellError, None, None]:
    """Yield batches of good rows, and an error for each bad row, in the file's order."""

    def featurize(rows: Any, before: int) -> Iterator[Batch | CellError]:
        """A chunk with a bad row is halved until that row stands alone, so no other row is lost."""
        try:
            with counting_rows(str(path), before):
                batch = featurizer(rows, held_out=max(held_out - before, 0))
        except CellError as error:
            half = len(rows) // 2
            if half:
                yield from featurize(rows[:half], before)
                yield from featurize(rows[half:], before + half)
            else:
                yield error
        else:
            yield batch

    rows_before = 0
    if helpers is None:
        with closing(prefetch(read_rows(path, featurizer.columns))) as chunks:
            for chunk in chunks:
                yield from featurize(chunk, rows_before)
                rows_before += len(chunk)
        return
    with closing(prefetch(_read(path, featurizer.columns, lambda file: file.pieces()))) as pieces:
        while turn := list(islice(pieces, helpers.count)):
            starts = list(accumulate(map(len, turn[:-1]), initial=rows_before))
            batches = helpers.featurize(featurizer, turn, [max(held_out - start, 0) for start in starts])
            for piece, start, batch in zip(turn, starts, batches, strict=True):
                yield from featurize(piece.rows(), start) if batch is None else [batch]
            rows_before += sum(map(len, turn))
