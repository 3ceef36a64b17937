"""Deduplicating keys, like `np.unique(keys, return_inverse=True, return_counts=True)` but without sorting."""

from typing import NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Int32Array, Int64Array
from ...common.jit import kernel
from ...featurizer.fids.semantic_codes import CODE_BITS
from ..jit.bits import GOLDEN
from ..jit.simd import LANES, copy_words, load, store

_CODE_MASK = (1 << CODE_BITS) - 1


class Deduplicated(NamedTuple):
    """The distinct `keys` in the order first seen, and the `occurrences` of each. `keys[inverse]` is the input."""

    keys: Int64Array
    inverse: Int32Array
    occurrences: Int64Array

    def sum(self, values: Float32Array) -> Float32Array:
        """Add up the values of equal keys: (input keys, width) to (distinct keys, width)."""
        return sum_by_index(values, self.inverse, len(self.keys))

    def gather(self, values: Float32Array) -> Float32Array:
        """Repeat each key's values for each of its occurrences: (distinct keys, width) to (input keys, width)."""
        return _gather(np.ascontiguousarray(values), self.inverse)


def deduplicate(keys: Int64Array) -> Deduplicated:
    """Return the distinct keys, and the way back to the input.

    >>> [each.tolist() for each in deduplicate(np.array([7, 3, 7]))]
    [[7, 3], [0, 1, 0], [2, 1]]
    """
    return Deduplicated(*_deduplicate(keys))


def deduplicate_coded(keys: Int64Array, codes: Int64Array | None) -> tuple[Deduplicated, Int64Array | None]:
    """Deduplicate (key, semantic code) pairs. Return the keys of the distinct pairs, and their codes."""
    distinct = deduplicate(keys)
    if codes is None:
        return distinct, None
    # A key and a code do not fit in one int64, but the key's index and the code do.
    pairs = deduplicate((distinct.inverse.astype(np.int64) << CODE_BITS) | codes)
    return pairs._replace(keys=distinct.keys[pairs.keys >> CODE_BITS]), pairs.keys & _CODE_MASK


def sum_by_index(values: Float32Array, indices: Int32Array, count: int) -> Float32Array:
    """Return (count, width) sums: `values[i]` is added to sum number `indices[i]`."""
    return _sum_by_index(np.ascontiguousarray(values), indices, count)


@kernel
def _deduplicate(keys: Int64Array) -> tuple[Int64Array, Int32Array, Int64Array]:
    """Number the distinct keys from 1, in a scratch hash table with linear probing. 0 marks an empty bucket.

    The processor cannot predict whether a key is new, so the loop has no branch on that.
    """
    bits = 4
    while (1 << bits) < 2 * len(keys):
        bits += 1
    buckets = np.zeros(1 << bits, np.uint32)
    inverse = np.empty(len(keys), np.int32)
    distinct = np.empty(len(keys) + 2, np.int64)
    occurrences = np.zeros(len(keys) + 1, np.int64)

    next_number = np.uint32(1)
    for i, key in enumerate(keys):
        distinct[0] = key  # a sentinel: an empty bucket now matches too, so one comparison ends the probe
        distinct[next_number] = key  # this is overwritten later unless the key turns out to be new
        bucket = (np.uint64(key ^ (key >> 29)) * GOLDEN) >> np.uint64(64 - bits)
        while distinct[buckets[bucket]] != key:
            bucket = (bucket + np.uint64(1)) & np.uint64(len(buckets) - 1)
        is_new = np.uint32(buckets[bucket] == 0)
        number = np.uint32(buckets[bucket] + is_new * next_number)
        buckets[bucket] = number
        inverse[i] = number - 1
        next_number = np.uint32(next_number + is_new)
        occurrences[number] += 1
    return distinct[1:next_number], inverse, occurrences[1:next_number]


@kernel
def _sum_by_index(values: Float32Array, indices: Int32Array, count: int) -> Float32Array:
    width = values.shape[1]
    sums = np.zeros((count, width), np.float32)
    for i, index in enumerate(indices):
        if width == 1:
            sums[np.uint32(index), 0] += values[i, 0]
            continue
        for j in range(0, width, LANES):
            at = index * width + j
            remaining = width - j
            store(sums, at, remaining, load(sums, at, remaining) + load(values, i * width + j, remaining))
    return sums


@kernel
def _gather(values: Float32Array, indices: Int32Array) -> Float32Array:
    width = values.shape[1]
    gathered = np.empty((len(indices), width), np.float32)
    for i, index in enumerate(indices):
        if width == 1:
            gathered[i, 0] = values[np.uint32(index), 0]
        else:
            copy_words(values, index * width, gathered, i * width, width)
    return gathered
