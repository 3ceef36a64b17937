"""Sorts keys by the Redis hash that holds them, so that there is one command for each hash."""

from typing import Any

import numpy as np

from ....common.arrays import Int32Array, Int64Array
from ....common.jit import inlined, kernel
from ...jit.bits import mix

HASHES = 1024  # part of the stored format
LARGEST_GROUP = 1024  # Lua's unpack takes fewer than 8,000 values
_RUN_KEYS = 400
_LINE_END = int.from_bytes(b"\r\n", "little")


@kernel
def group(keys: Int64Array) -> tuple[Int64Array, Int32Array]:
    """Return the order of the keys, and a (hash, count) for each group of them in that order.

    The hash is given as its four ASCII digits, since Lua is slow to print a number.
    """
    hashes, ends = np.empty_like(keys), np.zeros(HASHES + 1, np.int64)
    for i in range(len(keys)):
        hashes[i] = mix(keys[i]) % np.uint64(HASHES)
        ends[hashes[i] + 1] += 1
    groups, count = np.empty((HASHES + len(keys) // LARGEST_GROUP, 2), np.int32), 0
    for number in range(HASHES):
        name = 0x30303030 + number // 1000 + (number // 100 % 10 << 8) + (number // 10 % 10 << 16) + (number % 10 << 24)
        for taken in range(0, ends[number + 1], LARGEST_GROUP):
            groups[count, 0], groups[count, 1] = name, min(ends[number + 1] - taken, LARGEST_GROUP)
            count += 1
        ends[number + 1] += ends[number]
    order = np.empty_like(keys)
    for i in range(len(keys)):
        order[ends[hashes[i]]] = i
        ends[hashes[i]] += 1
    return order, groups[:count]


def fetch_commands(prefix: bytes, keys: Int64Array) -> tuple[Int64Array, list[tuple[memoryview, int]]]:
    """Return the keys in the order of their hashes; and runs of HMGETs as Redis reads them, each with their count."""
    order, groups = group(keys)
    opening = np.frombuffer(b"\r\n$5\r\nHMGET\r\n$%d\r\n%b" % (len(prefix) + 4, prefix), np.uint8)
    keys, runs, taken, step = keys[order], [], 0, max(len(groups) * _RUN_KEYS // len(keys), 1)
    for run in (groups[start : start + step] for start in range(0, len(groups), step)):
        runs.append((_commands(opening, run, keys[taken : (taken := taken + int(run[:, 1].sum()))]).data, len(run)))
    return keys, runs


@inlined
def _write(data: Any, at: int, bits: Any, count: int) -> int:
    for byte in range(count):
        data[np.uint64(at + byte)] = bits >> 8 * byte
    return at + count


@kernel
def _commands(opening: Any, groups: Int32Array, keys: Int64Array) -> Any:
    data, at, taken = np.empty(len(groups) * (len(opening) + 11) + 14 * len(keys), np.uint8), 0, 0
    for name, count in groups:
        at = _write(data, at, ord("*"), 1)
        for unit in (1000, 100, 10, 1):
            at = _write(data, at, ord("0") + (count + 2) // unit % 10, int(count + 2 >= unit))
        for byte in opening:
            at = _write(data, at, byte, 1)
        at = _write(data, at, name | _LINE_END << 32, 6)
        for key in keys[taken : taken + count]:
            at = _write(data, at, ord("$") | ord("8") << 8 | _LINE_END << 16, 4)
            at = _write(data, _write(data, at, key, 8), _LINE_END, 2)
        taken += count
    return data[:at]
