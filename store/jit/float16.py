"""Floats in 16 bits, rounded at random so that steps smaller than their spacing still add up.

Weights are IEEE half floats. Optimizer state, which needs float32's range, is bfloat16.
"""

from typing import Any

import numpy as np

from ...common.jit import inlined

LARGEST_HALF = 65504.0
_SMALLEST_NORMAL = 2.0**-14


@inlined
def from_half(bits: Any) -> Any:
    size = np.uint32(bits & 0x7FFF)
    normal = np.uint32((size << 13) + (112 << 23)).view(np.float32)
    value = normal if size >= 0x400 else np.float32(size) * np.float32(2.0**-24)
    return -value if bits & 0x8000 else value


@inlined
def to_half(value: Any, noise: Any) -> Any:
    """Round up with a chance of how near the value is to the half above. `noise` gives 13 random bits."""
    size, dither = np.float32(abs(value)), np.uint32(noise & np.uint64(0x1FFF))
    normal = np.uint32((np.float32(size).view(np.uint32) + dither - (112 << 23)) >> 13)
    small = np.uint32((np.uint32(min(size, np.float32(_SMALLEST_NORMAL)) * np.float32(2.0**37)) + dither) >> 13)
    return np.uint16((normal if size >= _SMALLEST_NORMAL else small) | (0x8000 if value < 0 else 0))


@inlined
def from_bfloat(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@inlined
def to_bfloat(value: Any, noise: Any) -> Any:
    bits = np.float32(value).view(np.uint32)
    rounded = (bits + np.uint32(noise & np.uint64(0xFFFF))) >> 16
    return np.uint16(bits >> 16 if rounded & 0x7F80 == 0x7F80 else rounded)  # never up to infinity
