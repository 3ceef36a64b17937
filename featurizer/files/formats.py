"""Opening a part in its format. A new format is a file here and a line in `FORMATS`."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from ...common.errors import InputError
from .base import RowFile
from .delimited import DelimitedFile
from .dialect import Dialect
from .foreign import refuse_by_ending
from .jsonl import JsonLinesFile
from .parquet import ParquetFile
from .parts import Folder, Part
from .streams import endings, not_text, open_stored

FORMATS: dict[str, type[RowFile]] = {
    ".parquet": ParquetFile,
    ".pq": ParquetFile,
    ".jsonl": JsonLinesFile,
    ".ndjson": JsonLinesFile,
    ".json": JsonLinesFile,
}

# zipfile raises NotImplementedError for a compression that it lacks.
_DAMAGE = (pa.ArrowException, OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError)


@contextmanager
def open_part(part: Part, wanted: Sequence[str], dialect: Dialect, *, as_examples: bool) -> Iterator[RowFile]:
    """Give a part's reader, and turn what the libraries raise while it is read into an `InputError`.

    A part of a folder may lack a wanted column that another part has. If its rows are read `as_examples`, it must
    have some wanted column, or it is taken for a file of another table.
    """
    with _naming_errors(part.path, dialect):
        file = _format_of(part.path)(part, wanted, dialect)
        if part.folder is not None and len(part.folder.parts) > 1:
            lacking = file.lacks()
            if len(lacking) < len(file.wanted) or not as_examples:
                file.leaving_empty([name for name in lacking if _some_part_has(part.folder, name, wanted, dialect)])
        yield file


def _some_part_has(folder: Folder, name: str, wanted: Sequence[str], dialect: Dialect) -> bool:
    def has_it(part: Part) -> bool:
        with _naming_errors(part.path, dialect):
            return name not in _format_of(part.path)(part, wanted, dialect).lacks()

    if name not in folder.has_column:
        # A column that was added is in the last part, and one that was dropped is in the first.
        folder.has_column[name] = any(map(has_it, [folder.parts[-1], *folder.parts[:-1]]))
    return folder.has_column[name]


def _format_of(path: Path) -> type[RowFile]:
    if not path.is_file():
        raise InputError(f"{path}: {'this is not a regular file' if path.exists() else 'there is no such file'}.")
    if not path.stat().st_size:
        return DelimitedFile  # which knows what to say of an empty file
    last_endings = endings(path)
    for ending in reversed(last_endings):  # the last may be .gz
        if ending in FORMATS:
            is_compressed_text = FORMATS[ending] is not ParquetFile and ending != last_endings[-1]
            if is_compressed_text:
                refuse_by_ending(path, last_endings)
            return FORMATS[ending]
    with open_stored(path) as file:
        if file.read(5) == b"PAR1\x15":  # Hive's parts have no ending
            return ParquetFile
    refuse_by_ending(path, last_endings)
    return DelimitedFile


@contextmanager
def _naming_errors(path: Path, dialect: Dialect) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise not_text(path, dialect.encoding) from None
    except _DAMAGE as error:
        if "invalid UTF8" in str(error):
            raise not_text(path, dialect.encoding) from None
        first_line = str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read: {first_line}") from None
