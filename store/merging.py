"""Keys without their repeats, and the sum of each one's gradients."""

from typing import NamedTuple

import numpy as np

from ..featurizer.arrays import Float32Array, Int32Array, Int64Array, kernel
from .bits import GOLDEN


class Merged(NamedTuple):
    """Distinct keys, in the order first seen. `keys[places]` gives the original ones back."""

    keys: Int64Array
    places: Int32Array
    occurrences: Int64Array

    def sum(self, gradients: Float32Array) -> Float32Array:
        return _sum(gradients, self.places, len(self.keys))


def merge(keys: Int64Array) -> Merged:
    return Merged(*_merge(keys))


@kernel
def _merge(keys: Int64Array) -> tuple[Int64Array, Int32Array, Int64Array]:
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    known = np.full(1 << bits, -1, np.int32)
    distinct, occurrences, places = np.empty_like(keys), np.empty_like(keys), np.empty(len(keys), np.int32)
    count = 0
    for i, key in enumerate(keys):
        at = np.uint64(key ^ key >> 29) * GOLDEN >> np.uint64(64 - bits)
        while known[at] >= 0 and distinct[np.uint64(known[at])] != key:
            at = (at + np.uint64(1)) & np.uint64(len(known) - 1)
        if known[at] < 0:
            known[at], distinct[count], occurrences[count] = count, key, 0
            count += 1
        places[i] = known[at]
        occurrences[np.uint64(known[at])] += 1
    return distinct[:count], places, occurrences[:count]


@kernel
def _sum(gradients: Float32Array, places: Int32Array, count: int) -> Float32Array:
    summed = np.zeros((count, gradients.shape[1]), np.float32)
    for i in range(len(places)):
        place = np.uint64(places[i])
        for j in range(gradients.shape[1]):
            summed[place, j] += gradients[i, j]
    return summed
