"""Finds out whether an Arrow IPC message is compressed. It guards against bad input.

pyarrow decompresses a stream without any limit, so a body of a few kilobytes could fill the memory. It has no call
that says beforehand whether a message is compressed, so this reads the answer from the message's flatbuffer.

A flatbuffer table starts with the distance back to its vtable. The vtable starts with two 16-bit sizes, its own
first. Then it has one 16-bit offset into the table for each field, or 0 for a field that is absent.
"""

import struct

import pyarrow as pa

# The positions of fields in their tables, from Arrow's Message.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_BATCH_DATA = 1
_RECORD_BATCH_COMPRESSION = 3


def may_be_compressed(message: pa.Message) -> bool:
    """A damaged flatbuffer raises `struct.error`."""
    if message.metadata_version < pa.ipc.MetadataVersion.V5:  # older versions could note compression elsewhere
        return True
    if message.type == "schema":
        return False
    data = message.metadata.to_pybytes()
    root = _read("<I", data, 0)
    batch = _child_table(data, root, _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _child_table(data, batch, _DICTIONARY_BATCH_DATA)
    return _child_table(data, batch, _RECORD_BATCH_COMPRESSION) != 0


def _child_table(data: bytes, table: int, field: int) -> int:
    """Return the position of the table that a field points to, or 0 if the field is absent."""
    vtable = table - _read("<i", data, table)
    entry = 4 + 2 * field
    if entry >= _read("<H", data, vtable):
        return 0
    offset = _read("<H", data, vtable + entry)
    if offset == 0:
        return 0
    pointer = table + offset
    return pointer + _read("<I", data, pointer)


def _read(layout: str, data: bytes, at: int) -> int:
    return struct.unpack_from(layout, data, at)[0]
