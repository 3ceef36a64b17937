"""Arrow IPC bodies, for the service and its client.

A body is a table of columns. Whatever is not a column, such as a request id, is one JSON object in the schema's
metadata. Those are called its fields.
"""

import math
import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ...common.errors import FidstoreError, InputError, quote
from .arrow_limits import check_messages, check_table

ARROW = "application/vnd.apache.arrow.stream"
FIELDS_KEY = b"fidstore"

Admit = Callable[[int], None]
"""It is called with a number of bytes before they are allocated, and may raise."""


def _admit_anything(size: int) -> None:
    pass


def write_arrow(columns: Mapping[str, Any], fields: Mapping[str, Any] | None = None) -> memoryview:
    """Return a body. A column is an Arrow or NumPy array. Each NumPy axis after the first becomes a fixed-size list."""
    sink = pa.BufferOutputStream()
    _write(sink, columns, fields)
    return memoryview(sink.getvalue()).cast("B")


def arrow_buffers(columns: Mapping[str, Any], fields: Mapping[str, Any] | None = None) -> list[memoryview]:
    """Return the body of `write_arrow` in parts. The large ones are views of the columns, not copies."""
    sink = _BufferList()
    _write(sink, columns, fields)
    return sink.buffers


class _BufferList:
    """A file for pyarrow to write to, which keeps each buffer that it is given."""

    closed = False

    def __init__(self) -> None:
        self.buffers: list[memoryview] = []

    def write(self, buffer: Any) -> None:
        if len(buffer):
            self.buffers.append(memoryview(buffer).cast("B"))


def _write(sink: Any, columns: Mapping[str, Any], fields: Mapping[str, Any] | None) -> None:
    metadata = {FIELDS_KEY: orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)} if fields else None
    arrays = [_as_arrow(column) for column in columns.values()]
    batch = pa.RecordBatch.from_arrays(arrays, list(columns), metadata=metadata)
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)


def _as_arrow(column: Any) -> Any:
    if not isinstance(column, np.ndarray):
        return column
    types = _nested_types(column.dtype, column.shape[1:])
    nested = pa.Array.from_buffers(types[0], column.size, [None, pa.py_buffer(np.ascontiguousarray(column))])
    for depth in range(1, column.ndim):
        nested = pa.Array.from_buffers(types[depth], math.prod(column.shape[:-depth]), [None], children=[nested])
    return nested


@lru_cache(maxsize=256)
def _nested_types(dtype: np.dtype, shape: tuple[int, ...]) -> list[pa.DataType]:
    """Return the type of the values, and then of each level of lists from the inside out."""
    return list(accumulate(reversed(shape), pa.list_, initial=pa.from_numpy_dtype(dtype)))


def read_arrow(body: bytes | bytearray, admit: Admit = _admit_anything) -> tuple[pa.Table, bytes]:
    """Return a body's table, checked in full, and the JSON of its fields. The table is a view of the body."""
    try:
        buffer = pa.py_buffer(body)
        check_messages(buffer, admit)
        table = pa.ipc.open_stream(buffer).read_all()
        table.validate()
        check_table(table, len(body))
        table.validate(full=True)
        if len(set(table.column_names)) < table.num_columns:
            raise ValueError("two columns have one name")
    except FidstoreError:
        raise
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise InputError(f"The body is not a valid Arrow IPC stream: {str(error).splitlines()[0]}") from None
    metadata = table.schema.metadata or {}
    return table, metadata.get(FIELDS_KEY, b"{}")


def column_array(table: pa.Table, name: str, admit: Admit = _admit_anything) -> np.ndarray:
    """Return a column of numbers, or of lists of one length, as an array with an axis for each level of lists."""
    column = table[name]
    if column.num_chunks == 1:
        values = column.chunk(0)
    else:
        admit(column.nbytes)
        values = column.combine_chunks()
    shape = [table.num_rows]
    while not values.null_count and hasattr(values.type, "value_field"):
        shape.append(_list_length(values, name, admit))
        values = values.flatten()
    holds_numbers = pa.types.is_primitive(values.type) and not pa.types.is_temporal(values.type)
    if values.null_count or not holds_numbers:
        raise InputError(f"Column {quote(name)} should hold numbers, and no nulls.")
    if values.type not in (pa.float32(), pa.int64()):  # the store converts any other type to one of these
        admit(8 * len(values))
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def _list_length(lists: Any, name: str, admit: Admit) -> int:
    if pa.types.is_fixed_size_list(lists.type):
        return lists.type.list_size
    admit(8 * len(lists))
    lengths = lists.value_lengths().unique().to_pylist() or [0]
    if len(lengths) > 1:
        raise InputError(f"The lists in column {quote(name)} differ in length.")
    return lengths[0]
