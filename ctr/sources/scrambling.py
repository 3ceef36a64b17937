"""A hash of 64-bit integers."""

from typing import Any

import numpy as np

from ...common.arrays import UInt64Array
from ...common.jit import inlined, kernel


@inlined
def scramble(bits: Any) -> Any:
    """SplitMix64's finaliser. Stored marks depend on it, so it must never change."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def scramble_all(values: UInt64Array) -> UInt64Array:
    scrambled = np.empty_like(values)
    for index in range(len(values)):
        scrambled[index] = scramble(values[index])
    return scrambled
