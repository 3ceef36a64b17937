"""Sorts keys by the Redis hash that holds them, so that a script makes one call for each hash."""

import numpy as np

from ....featurizer.arrays import Int32Array, Int64Array, kernel
from ...bits import mix

HASHES = 1024  # part of the stored format
LARGEST_GROUP = 1024  # Lua's unpack takes fewer than 8,000 values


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


@kernel
def grouped_keys(keys: Int64Array) -> Int64Array:
    """Return each group's (hash, count) followed by its keys, as the read script takes them."""
    order, groups = group(keys)
    packed, taken = np.empty(len(keys) + len(groups), np.int64), 0
    for number in range(len(groups)):
        packed[taken + number] = np.int64(groups[number, 1]) << 32 | groups[number, 0]
        for _ in range(groups[number, 1]):
            packed[taken + number + 1] = keys[order[taken]]
            taken += 1
    return packed
