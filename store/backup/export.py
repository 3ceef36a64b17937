"""Exporting a whole namespace as one Parquet file."""

import os
import secrets
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import StoreError
from ..backends.base import digest
from ..base import Store
from ..open import direct
from ..schema.document import Document
from ..shard.metadata import ROWS
from ..types import BlobFlags
from .files import COLUMNS, DIGEST_KEY, DOCUMENT_KEY, EXPORT_ID_KEY, METADATA_PART, replacing

_GROUP_BYTES = 4_000_000


def export_store(store: Store, path: str | os.PathLike[str]) -> int:
    """Write a namespace as it is at one moment, while learning goes on. Return its number of embedding rows."""
    source = direct(store, "exported")
    snapshot = source.snapshot()
    source.refresh_spec()
    document = Document(source.spec, source.schema.history).pack()
    columns = COLUMNS.with_metadata(
        {DOCUMENT_KEY: document, DIGEST_KEY: digest(document), EXPORT_ID_KEY: secrets.token_hex(8)}
    )
    with (
        replacing(Path(path)) as partial,
        partial.open("wb") as file,
        pq.ParquetWriter(
            file, columns, compression="none", use_dictionary=False, write_statistics=False, write_page_checksum=True
        ) as writer,
    ):

        def write(part: str, data: bytes, name: str = "", version: int = 0) -> None:
            writer.write_batch(pa.record_batch([[part], [name], [version], [data]], schema=columns))

        unwritten = {"rows": bytearray(), "changes": bytearray()}
        for part, data in snapshot:
            unwritten[part] += data
            if len(unwritten[part]) >= _GROUP_BYTES:
                write(part, bytes(unwritten[part]))
                unwritten[part].clear()
        for part, data in unwritten.items():
            write(part, bytes(data))

        for name in source.blobs.names():
            flags = source.blobs.flags(name)
            if BlobFlags.NOT_EXPORTED not in flags and (blob := source.blobs.get(name)):
                write("guarded blob" if BlobFlags.GUARDED in flags else "blob", blob.data, name, blob.version)

        if Document(source.refresh_spec(), source.schema.history).pack() != document:
            raise StoreError("The spec was changed during the export. Run it again.")
        write(METADATA_PART, snapshot.metadata.pack())
    return snapshot.metadata.total(ROWS)
