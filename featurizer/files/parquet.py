"""Parquet files."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ..parsing.nested import field_paths, prefixes
from .base import CHUNK_ROWS, RowFile
from .pieces import Columns, Piece, with_constants
from .streams import open_stored


class ParquetFile(RowFile):
    """A struct is read whole, and the featurizer takes the wanted fields out of it."""

    def pieces(self, everything: bool = False) -> Generator[Piece, None, None]:
        with self._open() as file:
            if self.part.folder and not file.metadata.num_rows:
                return
            header = file.schema_arrow.names
            holders = self._holders(file.schema_arrow)
            flat = [name for name in self.wanted if name not in holders]
            for name in self._absent(file.schema_arrow):
                if name not in self._left_empty:
                    raise self.missing_column(name, [*header, *field_paths(file.schema_arrow)])
            positions = self.locate(header, [*flat, *holders.values()], everything)
            stored_names = [header[position] for position in positions.values()]
            # `rename_columns` keeps each field's metadata, which is all that marks a column of pandas periods.
            for chunk in file.iter_batches(CHUNK_ROWS, columns=stored_names):
                columns = chunk.select(stored_names).rename_columns(list(positions))
                yield Columns(with_constants(columns, self.constants(everything), len(chunk)))

    def lacks(self) -> list[str]:
        with self._open() as file:
            return self._absent(file.schema_arrow)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with open_stored(self.path) as source, pq.ParquetFile(source, pre_buffer=False, buffer_size=2**16) as file:
            yield file

    def _absent(self, schema: pa.Schema) -> list[str]:
        holders = self._holders(schema)
        return [name for name in self.wanted if name not in holders and not self.positions_of(name, schema.names)]

    def _holders(self, schema: pa.Schema) -> dict[str, str]:
        """Return, for each wanted column that is a nested field, the column that holds it."""
        paths = field_paths(schema)
        holders = {}
        for name in self.wanted:
            is_in_map = any(f"{prefix}.*" in paths for prefix in prefixes(name))
            if name not in schema.names and (name in paths or is_in_map):
                holders[name] = next(prefix for prefix in prefixes(name) if prefix in schema.names)
        return holders
