"""Streaming readers for files of rows. A new format is a file here and a line in `FORMATS`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...common.errors import CellError, InputError
from ..batch import Batch
from ..featurizer import Featurizer
from .ahead import ahead
from .base import RowFile
from .delimited import DelimitedFile
from .jsonl import JsonLinesFile
from .parquet import ParquetFile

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
    """Yield a file's rows in chunks. The name's ending gives the format; any other is CSV or TSV."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a regular file' if path.exists() else 'there is no such file'}.")
    formats = (FORMATS[suffix.lower()] for suffix in reversed(path.suffixes[-2:]) if suffix.lower() in FORMATS)
    try:
        yield from filter(len, next(formats, DelimitedFile)(path, wanted).chunks(everything))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not UTF-8 text. Save it as UTF-8; if compressed, end its name in .gz."
            ) from None
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None


def read_batches(
    path: str | PathLike[str], featurizer: Featurizer, *, held_out: int = 0, skip: Skip | None = None
) -> Iterator[Batch]:
    """Yield a file's rows, featurized, in large batches. With `skip`, a bad row is handed to it and left out."""

    def batches() -> Generator[Batch | InputError, None, None]:
        before, bad = 0, list[InputError]()
        for rows in ahead(read_rows(path, featurizer.columns)):
            for batch in featurize(rows, featurizer, str(path), before, held_out, skip and bad.append):
                yield from (*bad, batch)
                bad.clear()
            yield from bad
            before, bad = before + len(rows), []

    for item in ahead(batches()):
        if isinstance(item, Batch):
            yield item
        elif skip is not None:
            skip(item)


def featurize(
    rows: Any, featurizer: Featurizer, source: str, before: int, held_out: int = 0, skip: Skip | None = None
) -> Iterator[Batch]:
    """Yield a chunk that follows `before` rows. It is halved until each bad row stands alone, so the first is named."""
    try:
        with counting_rows(source, before):
            batch = featurizer(rows, held_out=max(held_out - before, 0))
    except CellError as error:
        if half := len(rows) // 2:
            yield from featurize(rows[:half], featurizer, source, before, held_out, skip)
            yield from featurize(rows[half:], featurizer, source, before + half, held_out, skip)
        elif skip is None:
            raise
        else:
            skip(error)
    else:
        yield batch


@contextmanager
def counting_rows(source: str, before: int = 0) -> Iterator[None]:
    """Make an error name its source, and count rows as people do: from 1, after the header."""
    try:
        yield
    except CellError as error:
        raise CellError(before + error.row + 1, error.column, error.problem, source) from None
