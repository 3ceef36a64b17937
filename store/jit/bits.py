"""Bit operations for kernels: hashing, and 64-bit integers in arrays of 32-bit words."""

from typing import Any

import numpy as np

from ...common.arrays import Int32Array
from ...common.jit import inlined

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2^64 divided by the golden ratio. `mix(seed + j * GOLDEN)` for j = 1, 2, ... is the SplitMix64 random generator."""


@inlined
def mix(value: Any) -> Any:
    """Scramble 64 bits, one to one, with SplitMix64's finaliser. Stored data depends on it, so it must never change."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def load_int64(words: Int32Array, at: Any) -> Any:
    """Return the little-endian int64 in `words[at]` and `words[at + 1]`."""
    return (np.int64(words[at + 1]) << 32) | (np.int64(words[at]) & 0xFFFFFFFF)


@inlined
def store_int64(words: Int32Array, at: Any, value: Any) -> None:
    words[at] = value
    words[at + 1] = value >> 32
