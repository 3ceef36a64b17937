"""Parquet files."""

from collections.abc import Generator

import pyarrow.parquet as pq

from .base import CHUNK_ROWS, RowFile, open_binary
from .pieces import Columns, Piece


class ParquetFile(RowFile):
    def pieces(self, everything: bool = False) -> Generator[Piece, None, None]:
        with open_binary(self.path) as source, pq.ParquetFile(source, pre_buffer=False, buffer_size=2**16) as file:
            header = file.schema_arrow.names
            positions = self.locate(header, everything)
            stored_names = [header[position] for position in positions.values()]
            # `rename_columns` keeps each field's metadata, which is all that marks a column of pandas periods.
            for chunk in file.iter_batches(CHUNK_ROWS, columns=stored_names):
                yield Columns(chunk.select(stored_names).rename_columns(list(positions)))
