"""The HMGET commands that fetch missed rows, written in Redis's protocol by a kernel.

A client library makes a Python object of each key, which takes about as long as the rest of a lookup with a cold cache
(`make benchmark ARGS=tricks`). The command for the two keys of hash 7 is

    *4 CRLF  $5 CRLF HMGET CRLF  $<length> CRLF <prefix>0007 CRLF  $8 CRLF <key> CRLF  $8 CRLF <key> CRLF
"""

from typing import Any

import numpy as np

from ....common.arrays import Int32Array, Int64Array
from ....common.jit import inlined, kernel
from .hashes import group_by_hash

_CRLF = int.from_bytes(b"\r\n", "little")
_KEY_OPENING = int.from_bytes(b"$8\r\n", "little")
_BYTES_PER_KEY = 14
_BYTES_PER_COMMAND = 11  # besides its opening


def hmget_commands(prefix: bytes, keys: Int64Array) -> tuple[Int64Array, bytes | memoryview, int]:
    """Return the keys in the order of the replies, the packed commands, and how many commands there are."""
    if not len(keys):
        return keys, b"", 0
    order, groups = group_by_hash(keys)
    keys = keys[order]
    opening = np.frombuffer(b"\r\n$5\r\nHMGET\r\n$%d\r\n%b" % (len(prefix) + 4, prefix), np.uint8)
    return keys, _pack(opening, groups, keys).data, len(groups)


@inlined
def _write(data: Any, at: int, bits: Any, count: int) -> int:
    """Write the low `count` bytes of a number, and return where they end."""
    for byte in range(count):
        data[np.uint64(at + byte)] = bits >> 8 * byte
    return at + count


@kernel
def _pack(opening: Any, groups: Int32Array, keys: Int64Array) -> Any:
    data = np.empty(len(groups) * (len(opening) + _BYTES_PER_COMMAND) + _BYTES_PER_KEY * len(keys), np.uint8)
    at = 0
    taken = 0
    for hash_digits, count in groups:
        words = count + 2
        at = _write(data, at, ord("*"), 1)
        for unit in (1000, 100, 10, 1):
            if words >= unit:
                at = _write(data, at, ord("0") + words // unit % 10, 1)
        for byte in opening:
            at = _write(data, at, byte, 1)
        at = _write(data, at, hash_digits, 4)
        at = _write(data, at, _CRLF, 2)
        for key in keys[taken : taken + count]:
            at = _write(data, at, _KEY_OPENING, 4)
            at = _write(data, at, key, 8)
            at = _write(data, at, _CRLF, 2)
        taken += count
    return data[:at]
