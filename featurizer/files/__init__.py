"""Streaming readers for files of rows. A new format is a file here and a line in `FORMATS`."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..batch import Batch
from ..errors import CellError, InputError
from ..featurizer import Featurizer
from .base import RowFile
from .delimited import DelimitedFile
from .jsonl import JsonLinesFile
from .parquet import ParquetFile

FORMATS: dict[str, type[RowFile]] = {
    ".parquet": ParquetFile,
    ".pq": ParquetFile,
    ".jsonl": JsonLinesFile,
    ".ndjson": JsonLinesFile,
    ".json": JsonLinesFile,
}


def read_rows(path: str | PathLike[str], wanted: Sequence[str], *, everything: bool = False) -> Iterator[Any]:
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


def read_batches(path: str | PathLike[str], featurizer: Featurizer) -> Iterator[Batch]:
    """Yield a file's rows, featurized, in large batches. An error counts rows from 1, after the header."""
    before = 0
    for rows in read_rows(path, featurizer.columns):
        try:
            batch = featurizer(rows)
        except CellError as error:
            raise CellError(before + error.row + 1, error.column, error.problem, str(path)) from None
        before += len(batch)
        yield batch
