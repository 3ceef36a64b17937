"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from .base import CHUNK_ROWS, RowFile


class ParquetFile(RowFile):
    def chunks(self, everything: bool = False) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=2**16) as file:
            header = file.schema_arrow.names
            positions = self.locate(header, everything)
            stored = [header[at] for at in positions.values()]
            for chunk in file.iter_batches(CHUNK_ROWS, columns=stored):
                yield chunk.select(stored).rename_columns(list(positions))
