"""Making a new namespace from an export.

Shard 0 carries a special mark from the first write to the last, so a namespace that is half imported cannot be opened,
and the same import can be run again.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import InputError, StoreError, quote
from ...featurizer import Spec
from ..backends.base import digest
from ..base import Store
from ..blobs import format_1_flags
from ..open import IMPORTING, open_for_import
from ..rows.layout import Layout
from ..rows.stored import StoredRows
from ..schema.document import Document, is_current_format
from ..schema.schema import Schema
from ..shard.metadata import EXPIRED, LABELLED, Metadata
from ..shard.scan import without_repeats
from ..shard.write import ChangeMetadata, KeyedWrite
from ..sharded import ShardedStore
from ..table.records import Records
from ..types import BlobFlags, Mark
from .files import COLUMNS, DIGEST_KEY, DOCUMENT_KEY, EXPORT_ID_KEY, METADATA_PART

_BLOB_FLAGS = {"blob": BlobFlags.PLAIN, "guarded blob": BlobFlags.GUARDED}


class _Part(NamedTuple):
    part: str
    name: str
    version: int
    data: bytes


class _Export:
    """An open export. Whatever is wrong with its bytes is raised as one error."""

    def __init__(self, path: str | os.PathLike[str], source: BinaryIO) -> None:
        self._path = path
        with self._reading():
            self._file = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
            metadata = self._file.schema_arrow.metadata or {}
        if DOCUMENT_KEY not in metadata or self._file.schema_arrow != COLUMNS:
            raise InputError(f"{path} is not an export of a namespace. To import a slot's vectors, give --slot.")
        self.document: bytes = metadata[DOCUMENT_KEY]
        self.id: str = metadata.get(EXPORT_ID_KEY, b"").hex()
        if metadata.get(DIGEST_KEY) != digest(self.document):  # Parquet's checksums do not cover its footer
            raise self._damaged()

    def parts(self, *wanted: str) -> Iterator[_Part]:
        for group in range(self._file.num_row_groups):
            with self._reading():
                if self._file.read_row_group(group, ["part"], use_threads=False)["part"][0].as_py() not in wanted:
                    continue
                (row,) = self._file.read_row_group(group, use_threads=False).to_pylist()
            yield _Part(**row)

    def check(self, layout: Layout) -> Metadata:
        """Read every part through, and return the namespace's metadata."""
        for part in self.parts("rows", "changes", *_BLOB_FLAGS):
            if part.part not in _BLOB_FLAGS:
                layout.parse(part.data)
        metadata = [part.data for part in self.parts(METADATA_PART)]
        if len(metadata) != 1:
            raise self._damaged()
        return Metadata.parse(metadata[0], layout)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, IndexError):
            raise self._damaged() from None

    def _damaged(self) -> InputError:
        return InputError(f"{self._path} is cut short or damaged, or is no export. Nothing was imported.")


class _Put(KeyedWrite):
    needs_room = True

    def __init__(self, records: Records) -> None:
        self._records = without_repeats(records)
        super().__init__(self._records.keys)

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        return self._records.take(self.routed)._replace(keys=stored.keys)


def import_store(path: str | os.PathLike[str], url: str | os.PathLike[str], *, name: str | None = None) -> Store:
    """Make a new namespace from an export, and return it open. The whole file is checked before anything is written.

    `?shards=N` in the URL gives it that many shards, whatever the exported namespace had.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    with Path(path).open("rb") as source:
        export = _Export(path, source)
        spec, history = Document.parse(export.document)
        document = Document(Spec.from_dict(spec.to_dict() | {"name": name or spec.name}), history)
        layout = Schema(document.pack()).layout
        metadata = export.check(layout)

        store = open_for_import(url, document)
        try:
            _claim(store, Mark(IMPORTING, 0, export.id))
            for kind in ("rows", "changes"):
                for part in export.parts(kind):
                    store.commit(_Put(layout.parse(part.data)))
            _put_blobs(store, export)
            _finish(store, metadata)
        except BaseException:
            store.close()
            raise
        return store


def _claim(store: ShardedStore, mark: Mark) -> None:
    """Mark the namespace as half imported. One that has data is refused, unless it is this very import's."""
    if store.shard_metadata()[0].mark != mark:
        stats = store.stats()
        if stats.rows or stats.waiting or store.blobs.names():
            raise StoreError(f"The namespace {quote(store.spec.name)} already holds data. Import under another name.")
    store.commit(ChangeMetadata([0], lambda shard, metadata, now: metadata._replace(mark=mark)))


def _put_blobs(store: ShardedStore, export: _Export) -> None:
    names = [blob.name for blob in export.parts(*_BLOB_FLAGS)]
    for blob in export.parts(*_BLOB_FLAGS):
        flags = _BLOB_FLAGS[blob.part] if is_current_format(export.document) else format_1_flags(blob.name, names)
        store.blobs.put(blob.name, blob.data, flags, replaces=None, least_version=blob.version)


def _finish(store: ShardedStore, exported: Metadata) -> None:
    """Give every shard the exported clock, marks and positions. Shard 0 comes last, and loses the special mark."""

    def restored(shard: int, metadata: Metadata, now: int) -> Metadata:
        metadata = metadata.with_column(LABELLED, exported.totals[:, LABELLED])
        if shard == 0:
            metadata = metadata.with_column(EXPIRED, exported.totals[:, EXPIRED])
        return exported._replace(totals=metadata.totals)

    store.commit(ChangeMetadata(range(1, store.shards), restored))
    store.commit(ChangeMetadata([0], restored))
    store.compact()
