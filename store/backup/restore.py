"""Making a new namespace from an export, or rolling a live one back to it.

A new namespace carries a special mark from the first write to the last. So one that is half imported cannot be used,
and the same import can be run again. For a live one, a replacement is filled beside it and then takes its place.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import DataLost, InputError, NoNamespace, StoreError, quote
from ...featurizer import Spec
from ..backends.base import digest
from ..base import Store
from ..blobs import format_1_flags
from ..open import direct, drop_store, open_for_import, open_replacement, open_store
from ..rows.layout import Layout
from ..rows.stored import StoredRows
from ..schema.document import Document, is_current_format
from ..schema.schema import Schema
from ..shard.metadata import EXPIRED, IMPORTING, LABELLED, Metadata, combine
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


def import_store(
    path: str | os.PathLike[str], url: str | os.PathLike[str], *, name: str | None = None, replace: bool = False
) -> Store:
    """Make a new namespace from an export, and return it open. The whole file is checked before anything is written.

    `?shards=N` in the URL gives it that many shards, whatever the exported namespace had. With `replace`, a namespace
    that exists is rolled back to the export while it is in use. It keeps its spec and its number of shards.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    with Path(path).open("rb") as source:
        export = _Export(path, source)
        spec, history = Document.parse(export.document)
        document = Document(Spec.from_dict(spec.to_dict() | {"name": name or spec.name}), history)
        schema = Schema(document.pack())
        metadata = export.check(schema.layout)

        live = _open_live(url, document.spec.name) if replace else None
        store = live or open_for_import(url, document)
        try:
            if live is None:
                _claim(store, Mark(IMPORTING, 0, export.id))
                _fill(store, export, {})
                _finish(store, metadata._replace(generation=0))
            else:
                schema.require_compatible(live.schema)
                _replace(live, url, export, metadata)
        except BaseException:
            store.close()
            raise
        return store


def _open_live(url: str | os.PathLike[str], name: str) -> ShardedStore | None:
    """Return the namespace to replace, or None if there is none that could be served meanwhile."""
    try:
        return direct(open_store(url, name=name), "replaced")
    except NoNamespace:
        return None
    except DataLost:
        drop_store(url, name)
        return None


def _replace(live: ShardedStore, url: str | os.PathLike[str], export: _Export, metadata: Metadata) -> None:
    """Blobs get versions above the live ones, and the higher fence ends any trainer that is at work."""
    with open_replacement(url, live) as replacement:
        versions = {name: blob.version + 1 for name in live.blobs.names() if (blob := live.blobs.get(name))}
        _fill(replacement, export, versions)
        for name in live.blobs.names():  # those that are not exported describe running processes, not the data
            flags = live.blobs.flags(name)
            if BlobFlags.NOT_EXPORTED in flags and (blob := live.blobs.get(name)):
                replacement.blobs.put(name, blob.data, flags, replaces=None, least_version=blob.version)
        now, _ = combine(live.shard_metadata())
        if live.spec != replacement.spec:
            raise StoreError("The spec was changed during the import. Nothing was replaced; run it again.")
        generation = now.generation + 1
        fence = max(now.fence, metadata.fence) + 1
        _finish(replacement, metadata.fitted_to(live.schema.layout)._replace(fence=fence, generation=generation))
    live.replace(generation)


def _claim(store: ShardedStore, mark: Mark) -> None:
    """Mark the namespace as half imported. One that has data is refused, unless it is this very import's."""
    shards = store.shard_metadata()
    if shards[0].mark != mark and (any(metadata.records for metadata in shards) or store.blobs.names()):
        raise StoreError(
            f"The namespace {quote(store.spec.name)} already holds data. Import under another name, or give --replace."
        )
    for group in ([0], range(1, store.shards)):
        store.commit(ChangeMetadata(group, lambda shard, metadata, now: metadata._replace(mark=mark)))


def _fill(store: ShardedStore, export: _Export, least_versions: dict[str, int]) -> None:
    for kind in ("rows", "changes"):
        for part in export.parts(kind):
            store.commit(_Put(store.schema.layout.parse(part.data)))
    names = [blob.name for blob in export.parts(*_BLOB_FLAGS)]
    for blob in export.parts(*_BLOB_FLAGS):
        flags = _BLOB_FLAGS[blob.part] if is_current_format(export.document) else format_1_flags(blob.name, names)
        version = max(blob.version, least_versions.get(blob.name, 0))
        store.blobs.put(blob.name, blob.data, flags, replaces=None, least_version=version)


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
