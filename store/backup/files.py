"""The Parquet file of an export, and writing any file so that it is whole or absent.

An export's rows are its parts:

    rows, changes            packed records; the changes replace the rows, in order
    blob, guarded blob       a blob, with its name and version
    ledger                   the metadata of the whole namespace

Its document is in the file's own metadata.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

DOCUMENT_KEY = b"fidstore.document"
DIGEST_KEY = b"fidstore.digest"
EXPORT_ID_KEY = b"fidstore.export"
COLUMNS = pa.schema({"part": pa.string(), "name": pa.string(), "version": pa.int64(), "data": pa.large_binary()})
METADATA_PART = "ledger"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` only once it is whole and on disk.

    A new file can be read by its owner alone. One that replaces another gets that one's permissions.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch(mode=0o600, exist_ok=False)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
