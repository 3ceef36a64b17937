"""Streaming readers for files of rows. A new format is a file here and a line in `FORMATS`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...common.errors import CellError, InputError
from ..batch import Batch
from ..featurizer import Featurizer
from .base import RowFile
from .delimited import DelimitedFile
from .jsonl import JsonLinesFile
from .parquet import ParquetFile
from .prefetch import prefetch

Skip = Callable[[InputError], None]

FORMATS: dict[str, type[RowFile]] = {
    ".parquet": ParquetFile,
    ".pq": ParquetFile,
    ".jsonl": JsonLinesFile,
    ".ndjson": JsonLinesFile,
    ".json": JsonLinesFile,
}


def read_rows(
    path: str | PathLike[str], wanted: Sequence[str], *, everything: bool = False
) -> Generator[Any, None, None]:
    """Yield a file's rows in chunks: the `wanted` columns, or with `everything` all of them.

    The name's ending gives the format. A file with any other ending is read as CSV or TSV.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a regular file' if path.exists() else 'there is no such file'}.")
    try:
        with closing(_format_of(path)(path, wanted).chunks(everything)) as chunks:
            yield from filter(len, chunks)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not UTF-8 text. Save it as UTF-8; if compressed, end its name in .gz."
            ) from None
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None


def read_batches(
    path: str | PathLike[str], featurizer: Featurizer, *, held_out: int = 0, skip: Skip | None = None
) -> Generator[Batch, None, None]:
    """Yield a file's rows, featurized, in large batches. One thread reads ahead, and another featurizes.

    A bad row raises `CellError`. With `skip`, that error is passed to `skip` instead, and the row is left out.
    `held_out` is the featurizer's option, counted from the file's first row.
    """
    with closing(prefetch(_featurize_file(path, featurizer, held_out))) as results:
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
    path: str | PathLike[str], featurizer: Featurizer, held_out: int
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
    with closing(prefetch(read_rows(path, featurizer.columns))) as chunks:
        for chunk in chunks:
            yield from featurize(chunk, rows_before)
            rows_before += len(chunk)
