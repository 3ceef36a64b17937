"""What an Arrow stream from a caller grows to once it is unpacked, and the limits on that.

A stream can describe far more than it holds. Nulls take no room in it, and a dictionary or a string view lets any
number of values refer to one long text.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ...common.errors import LimitError
from .arrow_compression import may_be_compressed

MAX_METADATA_BYTES = 10_000_000  # the schema, and about 50 bytes for each column of each record batch
_OBJECTS_PER_METADATA_BYTE = 16
_VALUES_PER_BYTE = 4
_MAX_TEXT_BYTES = 1_000_000_000
_DEEPEST_LISTS = 3
_VALUE_BYTES = 8


def check_messages(body: pa.Buffer, admit: Callable[[int], None]) -> None:
    """Check a stream before it is read. `admit` is told the bytes that the objects of its table will take."""
    metadata_bytes = 0
    for message in pa.ipc.MessageReader.open_stream(body):
        metadata_bytes += message.metadata.size
        if metadata_bytes > MAX_METADATA_BYTES:
            raise LimitError(
                f"The Arrow stream has more than {MAX_METADATA_BYTES:,} bytes of metadata. Write fewer record batches."
            )
        if may_be_compressed(message):
            raise ValueError("its buffers are compressed, so its size is not known. Write it without compression")
    admit(_OBJECTS_PER_METADATA_BYTE * metadata_bytes)


def check_table(table: pa.Table, body_bytes: int) -> None:
    """Check a table before anything walks through its values, as a full validation does."""
    values = 0
    text_bytes = 0
    for column in table.columns:
        for array in column.iterchunks():
            for _ in range(_DEEPEST_LISTS):
                if not _is_list(array.type):
                    break
                values += len(array)
                array = array.values
            _check_innermost_type(array.type)
            values += len(array)
            texts = array.dictionary if pa.types.is_dictionary(array.type) else array
            if _is_view(texts.type):
                text_bytes += int(_value_bytes(texts).sum())
    if values > max(body_bytes, 2**22) * _VALUES_PER_BYTE or text_bytes > _MAX_TEXT_BYTES:
        raise LimitError("The Arrow stream describes far more values than it holds.")


def unpacked_bytes(table: pa.Table) -> int:
    """Return the size of a valid table, or of a slice of one, with every value written out."""
    return sum(_unpacked_bytes(array) for column in table.columns for array in column.iterchunks())


def _unpacked_bytes(array: Any) -> int:
    size = _VALUE_BYTES * len(array)
    if _is_list(array.type):
        return size + _unpacked_bytes(array.flatten())
    if pa.types.is_dictionary(array.type):
        indices = array.indices.drop_null() if array.indices.null_count else array.indices
        return size + int(_value_bytes(array.dictionary)[indices.to_numpy()].sum())
    if _is_view(array.type):
        return size + int(_value_bytes(array).sum())
    return size + array.nbytes


def _value_bytes(array: Any) -> np.ndarray:
    """Return the length of each value of a flat array, or 0 where the type has no texts."""
    kind = array.type
    own = slice(array.offset, array.offset + len(array))
    if len(array) and _is_view(kind):  # a view is 16 bytes, and starts with its text's length
        return np.frombuffer(array.buffers()[1], np.uint32, 4 * own.stop)[::4][own]
    if len(array) and kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        offset_type = np.int32 if kind in (pa.string(), pa.binary()) else np.int64
        return np.diff(np.frombuffer(array.buffers()[1], offset_type, own.stop + 1)[own.start :])
    return np.broadcast_to(kind.byte_width if pa.types.is_fixed_size_binary(kind) else 0, len(array))


def _check_innermost_type(kind: pa.DataType) -> None:
    if _is_list(kind):
        raise LimitError(f"A column has lists nested more than {_DEEPEST_LISTS} deep.")
    held = kind.value_type if pa.types.is_dictionary(kind) else kind
    held = getattr(held, "storage_type", held)  # of an extension type
    if pa.types.is_nested(held) or pa.types.is_run_end_encoded(held):
        raise ValueError(f"a column of the type {kind} cannot be used")


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _is_view(kind: pa.DataType) -> bool:
    return pa.types.is_string_view(kind) or pa.types.is_binary_view(kind)
