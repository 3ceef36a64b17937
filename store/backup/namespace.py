"""A whole namespace as one Parquet file, whose rows are the stored records, the blobs and the ledger."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import InputError, StoreError, quote
from ...featurizer import Spec
from ..backends.base import digest
from ..base import Store
from ..open import IMPORTING, direct, open_document
from ..schema.document import Document
from ..schema.schema import Schema
from ..shard.metadata import COUNTED, EXPIRED, Ledger
from ..shard.snapshot import snapshot
from ..sharded import ShardedStore
from ..table.deduplicate import deduplicate
from ..table.records import Records
from ..types import Mark

_DOCUMENT, _DIGEST, _ID = b"fidstore.document", b"fidstore.digest", b"fidstore.export"
# `part` is "rows", "changes" (records that replace those, in order), "ledger" or "blob" (with a name and a version).
_COLUMNS = pa.schema({"part": pa.string(), "name": pa.string(), "version": pa.int64(), "data": pa.large_binary()})
_DAMAGE = (pa.ArrowException, OSError, ValueError, IndexError)
_GROUP_BYTES = 4_000_000
_NOT_EXPORTED = ("trainer",)  # the lease of a trainer at work


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch()
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def export_store(store: Store, path: str | os.PathLike[str]) -> int:
    """Write a namespace as it is at one moment, shard by shard, while learning goes on. Return its rows."""
    local = direct(store, "exported")
    local.shard.ledger()
    schema, ledgers = local.shard.schema, []
    columns = _COLUMNS.with_metadata(
        {_DOCUMENT: schema.packed, _DIGEST: digest(schema.packed), _ID: secrets.token_hex(8)}
    )
    with (
        replacing(Path(path)) as partial,
        pq.ParquetWriter(
            partial, columns, compression="none", use_dictionary=False, write_statistics=False, write_page_checksum=True
        ) as writer,
    ):

        def write(part: str, data: bytes, name: str = "", version: int = 0) -> None:
            writer.write_batch(pa.record_batch([[part], [name], [version], [data]], schema=columns))

        for engine in local.engines:
            engine.renewals.flush()
            waiting = {"rows": bytearray(), "changes": bytearray()}
            for part, data in snapshot(engine.shard):
                if part == "ledger":
                    ledgers.append(Ledger.parse(bytes(data), engine.shard.layout))
                    continue
                waiting[part] += data
                if len(waiting[part]) >= _GROUP_BYTES:
                    write(part, bytes(waiting[part]))
                    waiting[part].clear()
            for part, data in waiting.items():
                write(part, bytes(data))
        for name in local.shard.backend.blob_names():
            if name not in _NOT_EXPORTED and (blob := local.get_blob(name)):
                write("blob", blob.data, name, blob.version)
        local.shard.ledger()
        if local.shard.schema is not schema:
            raise StoreError("The spec was changed during the export. Run it again.")
        write("ledger", (ledger := Ledger.combine(ledgers, schema.layout)).pack())
    return ledger.rows


def import_store(path: str | os.PathLike[str], url: str | os.PathLike[str], *, name: str | None = None) -> Store:
    """Make a new namespace from an export, and return it open. The whole file is checked before anything is written."""
    with _open_export(path) as file:
        metadata = file.schema_arrow.metadata or {}
        if _DOCUMENT not in metadata or file.schema_arrow != _COLUMNS:
            raise InputError(f"{path} is not an export of a namespace. To import a slot's vectors, give --slot.")
        if metadata.get(_DIGEST) != digest(metadata[_DOCUMENT]):  # Parquet's checksums do not cover its footer
            raise _damaged(path)
        spec, history = Document.parse(metadata[_DOCUMENT])
        document = Document(Spec.from_dict(spec.to_dict() | {"name": name or spec.name}), history)
        layout = Schema(document.pack()).layout
        for _, _, data in _parts(file, path, "rows", "changes"):
            layout.parse(data)
        ledger = Ledger.parse(b"".join(data for *_, data in _parts(file, path, "ledger")) or b"absent", layout)
        for _ in _parts(file, path, "blob"):  # reading checks them
            pass

        store, mark = open_document(url, document), Mark(IMPORTING, 0, metadata.get(_ID, b"").hex())
        try:
            _claim(store, mark)
            for part in ("rows", "changes"):
                for _, _, data in _parts(file, path, part):
                    _put(store, layout.parse(data))
            for blob_name, version, data in _parts(file, path, "blob"):
                store._put_blob(blob_name, data, None, at_least=version)
            _finish(store, ledger)
        except BaseException:
            store.close()
            raise
        return store


def _open_export(path: str | os.PathLike[str]) -> pq.ParquetFile:
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        return pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False)
    except _DAMAGE:
        raise _damaged(path) from None


def _parts(file: pq.ParquetFile, path: str | os.PathLike[str], *wanted: str) -> Iterator[tuple[str, int, bytes]]:
    try:
        for group in range(file.num_row_groups):
            if file.read_row_group(group, ["part"])["part"][0].as_py() in wanted:
                (row,) = file.read_row_group(group).to_pylist()
                yield row["name"], row["version"], row["data"]
    except _DAMAGE:
        raise _damaged(path) from None


def _damaged(path: str | os.PathLike[str]) -> InputError:
    return InputError(f"{path} is cut short or damaged, or is no export. Nothing was imported.")


def _claim(store: ShardedStore, mark: Mark) -> None:
    """Mark the namespace as half imported. One that has data is refused, unless it is this very import's."""
    if store.shard.ledger().mark != mark:
        stats = store.stats()
        if stats.rows or stats.waiting or store.shard.backend.blob_names():
            raise StoreError(f"The namespace {quote(store.spec.name)} already holds data. Import under another name.")
    store.shard.amend(lambda ledger, now: ledger._replace(mark=mark))


def _put(store: ShardedStore, records: Records) -> None:
    merged = deduplicate(records.keys)
    last = np.zeros(len(merged.keys), np.int64)
    np.maximum.at(last, merged.inverse, np.arange(len(records.keys)))
    homes = store.shard.schema.router.shards_of_keys(merged.keys, len(store.engines))
    for number, engine in enumerate(store.engines):
        if len((own := records.take(last[homes == number])).keys):
            engine.shard.commit(own.keys, lambda view, ledger, own=own: (own, ledger), grows=True)


def _finish(store: ShardedStore, exported: Ledger) -> None:
    for number, engine in reversed(list(enumerate(store.engines))):

        def restored(ledger: Ledger, now: int, first: bool = number == 0) -> Ledger:
            census = ledger.census.copy()
            census[:, COUNTED], census[:, EXPIRED] = exported.census[:, COUNTED], exported.census[:, EXPIRED] * first
            return exported._replace(census=census)

        engine.shard.amend(restored)
    store.compact()
