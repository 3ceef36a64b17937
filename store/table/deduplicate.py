"""Keys without their repeats, and the sum of each one's gradients."""

from typing import NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Int32Array, Int64Array
from ...common.jit import kernel
from ...featurizer.fids.semantic_codes import CODE_BITS
from ..jit.bits import GOLDEN
from ..jit.simd import LANES, copy_words, load, store


class Deduplicated(NamedTuple):
    """Distinct keys, in the order first seen. `keys[places]` gives the original ones back."""

    keys: Int64Array
    inverse: Int32Array
    occurrences: Int64Array

    def sum(self, values: Float32Array) -> Float32Array:
        """Add up the rows of each key."""
        return _sum(np.ascontiguousarray(values), self.inverse, len(self.keys))

    def gather(self, values: Float32Array) -> Float32Array:
        """Give each original key its key's row."""
        return _spread(np.ascontiguousarray(values), self.inverse)


def deduplicate(keys: Int64Array) -> Deduplicated:
    return Deduplicated(*_deduplicate(keys))


def deduplicate_coded(keys: Int64Array, codes: Int64Array | None) -> tuple[Deduplicated, Int64Array | None]:
    """Merge only where the codes are alike too. Return the codes that are left as well."""
    merged = deduplicate(keys)
    if codes is None:
        return merged, None
    pairs = deduplicate(merged.inverse.astype(np.int64) << CODE_BITS | codes)
    return pairs._replace(keys=merged.keys[pairs.keys >> CODE_BITS]), pairs.keys & 2**CODE_BITS - 1


@kernel
def _deduplicate(keys: Int64Array) -> tuple[Int64Array, Int32Array, Int64Array]:
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    # Whether a key is new cannot be foreseen, so nothing branches on it. Keys count from 1, and 0 is a free place.
    known, places, count = np.zeros(1 << bits, np.uint32), np.empty(len(keys), np.int32), np.uint32(1)
    distinct, occurrences = np.empty(len(keys) + 2, np.int64), np.zeros(len(keys) + 1, np.int64)
    for i, key in enumerate(keys):
        distinct[0] = distinct[count] = key
        at = np.uint64(key ^ key >> 29) * GOLDEN >> np.uint64(64 - bits)
        while distinct[known[at]] != key:
            at = (at + np.uint64(1)) & np.uint64(len(known) - 1)
        new = np.uint32(known[at] == 0)
        known[at] = number = np.uint32(known[at] + new * count)
        places[i], count = number - 1, np.uint32(count + new)
        occurrences[number] += 1
    return distinct[1:count], places, occurrences[1:count]


@kernel
def _sum(values: Float32Array, places: Int32Array, count: int) -> Float32Array:
    summed, width = np.zeros((count, values.shape[1]), np.float32), values.shape[1]
    for i, place in enumerate(places):
        if width == 1:
            summed[np.uint32(place), 0] += values[i, 0]
            continue
        for j in range(0, width, LANES):
            at, left = place * width + j, width - j
            store(summed, at, left, load(summed, at, left) + load(values, i * width + j, left))
    return summed


@kernel
def _spread(values: Float32Array, places: Int32Array) -> Float32Array:
    spread, width = np.empty((len(places), values.shape[1]), np.float32), values.shape[1]
    for i, place in enumerate(places):
        if width == 1:
            spread[i, 0] = values[np.uint32(place), 0]
        else:
            copy_words(values, place * width, spread, i * width, width)
    return spread
