"""Which of a shard's Redis hashes holds a key. Keys are grouped by hash, so that there is one command for each."""

import numpy as np

from ....common.arrays import Int32Array, Int64Array
from ....common.jit import inlined, kernel
from ...jit.bits import mix

HASHES = 1024  # part of the stored format
LARGEST_GROUP = 1024  # Lua's unpack takes fewer than 8,000 values


@inlined
def _four_digits(number: int) -> int:
    """Return the int32 whose bytes spell a number in ASCII."""
    return 0x30303030 + number // 1000 + (number // 100 % 10 << 8) + (number // 10 % 10 << 16) + (number % 10 << 24)


@kernel
def group_by_hash(keys: Int64Array) -> tuple[Int64Array, Int32Array]:
    """Return the order that sorts keys by hash, and a (hash, count) for each group of them in that order.

    The hash is given as its four ASCII digits, since Lua is slow to print a number.
    """
    hashes = np.empty_like(keys)
    starts = np.zeros(HASHES + 1, np.int64)
    for i in range(len(keys)):
        hashes[i] = mix(keys[i]) % np.uint64(HASHES)
        starts[hashes[i] + 1] += 1

    groups = np.empty((HASHES + len(keys) // LARGEST_GROUP, 2), np.int32)
    count = 0
    for number in range(HASHES):
        size = starts[number + 1]
        for taken in range(0, size, LARGEST_GROUP):
            groups[count, 0] = _four_digits(number)
            groups[count, 1] = min(size - taken, LARGEST_GROUP)
            count += 1
        starts[number + 1] += starts[number]

    order = np.empty_like(keys)
    for i in range(len(keys)):
        order[starts[hashes[i]]] = i
        starts[hashes[i]] += 1
    return order, groups[:count]
