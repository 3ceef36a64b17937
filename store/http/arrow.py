"""Arrow IPC bodies, for the service and its client: columns of arrays, and one JSON object in the schema's metadata."""

import math
import struct
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ...common.errors import InputError, LimitError, quote

ARROW = "application/vnd.apache.arrow.stream"
FIELDS_KEY = b"fidstore"
_VALUES_PER_BYTE = 4
_DEEPEST_LISTS = 3


def write_arrow(columns: Mapping[str, Any], fields: Mapping[str, Any] | None = None) -> memoryview:
    """Each further axis of a NumPy array becomes a fixed-size list."""
    metadata = {FIELDS_KEY: orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)} if fields else None
    batch = pa.RecordBatch.from_arrays([_nest(column) for column in columns.values()], list(columns), metadata=metadata)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue()).cast("B")


def _nest(column: Any) -> Any:
    if not isinstance(column, np.ndarray):
        return column
    kinds = _types(column.dtype, column.shape[1:])
    nested = pa.Array.from_buffers(kinds[0], column.size, [None, pa.py_buffer(np.ascontiguousarray(column))])
    for depth in range(1, column.ndim):
        nested = pa.Array.from_buffers(kinds[depth], math.prod(column.shape[:-depth]), [None], children=[nested])
    return nested


@lru_cache(maxsize=256)
def _types(dtype: np.dtype, shape: tuple[int, ...]) -> list[pa.DataType]:
    """Return the type of the values, and of each level of lists from the inside out."""
    return list(accumulate(reversed(shape), pa.list_, initial=pa.from_numpy_dtype(dtype)))


def read_arrow(body: bytes | bytearray) -> tuple[pa.Table, bytes]:
    """Return the table, checked in full, and the JSON of its fields."""
    try:
        if any(map(_may_be_compressed, pa.ipc.MessageReader.open_stream(pa.py_buffer(body)))):
            raise ValueError("its buffers are compressed, so its size is not known. Write it without compression")
        table = pa.ipc.open_stream(pa.py_buffer(body)).read_all()
        table.validate()
        values = sum(_count_values(chunk, 0) for column in table.columns for chunk in column.chunks)
        if values > max(len(body), 2**22) * _VALUES_PER_BYTE:
            raise LimitError("The Arrow stream describes far more values than it holds.")
        table.validate(full=True)
        if len(set(table.column_names)) < table.num_columns:
            raise ValueError("two columns have one name")
    except LimitError:
        raise
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise InputError(f"The body is not a valid Arrow IPC stream: {str(error).splitlines()[0]}") from None
    return table, (table.schema.metadata or {}).get(FIELDS_KEY, b"{}")


def _may_be_compressed(message: Any) -> bool:
    """pyarrow would decompress without a limit, and does not say beforehand. The answer is in the flatbuffer."""
    data = message.metadata.to_pybytes()

    def child(table: int, field: int) -> int:
        fields = table - struct.unpack_from("<i", data, table)[0]
        present = 4 + 2 * field < struct.unpack_from("<H", data, fields)[0]
        at = struct.unpack_from("<H", data, fields + 4 + 2 * field)[0] if present else 0
        return at and table + at + struct.unpack_from("<I", data, table + at)[0]

    header = child(struct.unpack_from("<I", data)[0], 2)  # Message.header
    batch = child(header, 1) if message.type == "dictionary" else header  # DictionaryBatch.data
    old = message.metadata_version < pa.ipc.MetadataVersion.V5
    return old or (message.type != "schema" and child(batch, 3) != 0)  # RecordBatch.compression


def _count_values(array: Any, depth: int) -> int:
    """Nulls and runs take no room in a stream, but would once they are unpacked."""
    kind = array.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        if depth == _DEEPEST_LISTS:
            raise LimitError(f"A column has lists nested more than {_DEEPEST_LISTS} deep.")
        return len(array) + _count_values(array.values, depth + 1)
    if pa.types.is_nested(kind.value_type if pa.types.is_dictionary(kind) else kind) or pa.types.is_run_end_encoded(
        kind
    ):
        raise ValueError(f"a column of the type {kind} cannot be used")
    return len(array)


def column_array(table: pa.Table, name: str) -> np.ndarray:
    """Return a column of numbers, or of lists of one length, as an array with an axis for each level."""
    values, shape = table[name].combine_chunks(), [table.num_rows]
    while not values.null_count and hasattr(values.type, "value_field"):
        if pa.types.is_fixed_size_list(values.type):
            shape.append(values.type.list_size)
        else:
            lengths = values.value_lengths().unique().to_pylist() or [0]
            if len(lengths) > 1:
                raise InputError(f"The lists in column {quote(name)} differ in length.")
            shape.append(lengths[0])
        values = values.flatten()
    if values.null_count or not (pa.types.is_primitive(values.type) and not pa.types.is_temporal(values.type)):
        raise InputError(f"Column {quote(name)} should hold numbers, and no nulls.")
    return values.to_numpy(zero_copy_only=False).reshape(shape)
