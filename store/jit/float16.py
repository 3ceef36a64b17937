"""Conversions between float32 and two 16-bit formats, each held as a uint16.

Weights are IEEE half floats (float16). Optimizer state needs the range of float32, so it is bfloat16.

Rounding is stochastic: a value is rounded up with a probability that grows with its distance from the value below.
On average nothing is lost, so steps that are smaller than the spacing of the format still add up.
"""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array
from ...common.jit import inlined
from .bits import GOLDEN, mix

LARGEST_HALF = 65504.0
_SMALLEST_NORMAL_HALF = 2.0**-14
_SMALLEST_NORMAL_BITS = 0x400
_SIGN_BIT = 0x8000
_DROPPED_BITS = 13  # float32 has 23 bits of mantissa, and float16 has 10
_EXPONENT_BIAS_GAP = (127 - 15) << 23  # the difference of the two formats' biases, in float32's exponent field
_BFLOAT_EXPONENT = 0x7F80


@inlined
def from_half(bits: Any) -> Any:
    magnitude = np.uint32(bits & 0x7FFF)
    normal = np.uint32((magnitude << _DROPPED_BITS) + _EXPONENT_BIAS_GAP).view(np.float32)
    value = normal if magnitude >= _SMALLEST_NORMAL_BITS else np.float32(magnitude) * np.float32(2.0**-24)
    return -value if bits & _SIGN_BIT else value


@inlined
def to_half(value: Any, noise: Any) -> Any:
    """Round stochastically to float16. `noise` is a random uint64. The caller checks against `LARGEST_HALF`."""
    magnitude = np.float32(abs(value))
    dither = np.uint32(noise & np.uint64((1 << _DROPPED_BITS) - 1))
    normal = np.uint32((np.float32(magnitude).view(np.uint32) + dither - _EXPONENT_BIAS_GAP) >> _DROPPED_BITS)
    # A subnormal half is a multiple of 2^-24. Scaling by 2^37 gives that multiple, with 13 bits of fraction.
    fixed_point = np.uint32(min(magnitude, np.float32(_SMALLEST_NORMAL_HALF)) * np.float32(2.0**37))
    subnormal = np.uint32((fixed_point + dither) >> _DROPPED_BITS)
    return np.uint16((normal if magnitude >= _SMALLEST_NORMAL_HALF else subnormal) | (_SIGN_BIT if value < 0 else 0))


@inlined
def from_bfloat(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@inlined
def to_bfloat(value: Any, noise: Any) -> Any:
    """Round stochastically to bfloat16, but never up to infinity. `noise` is a random uint64."""
    bits = np.float32(value).view(np.uint32)
    rounded = (bits + np.uint32(noise & np.uint64(0xFFFF))) >> 16
    overflowed = (rounded & _BFLOAT_EXPONENT) == _BFLOAT_EXPONENT
    return np.uint16(bits >> 16 if overflowed else rounded)


@inlined
def decode_halves(halves: Any, start: Any, floats: Float32Array, to: Any, count: Any) -> None:
    """Convert `halves[start : start + count]` into `floats[to : to + count]`."""
    for j in range(count):
        floats[np.uint64(to + j)] = from_half(halves[np.uint64(start + j)])


@inlined
def encode_halves(floats: Float32Array, start: Any, halves: Any, to: Any, count: Any, noise: Any) -> bool:
    """Round `floats[start : start + count]` into `halves[to : to + count]`. Return whether all are in range."""
    too_large = 0
    for j in range(count):
        value = floats[np.uint64(start + j)]
        too_large += abs(value) > LARGEST_HALF
        halves[np.uint64(to + j)] = to_half(value, mix(noise + np.uint64(j) * GOLDEN))
    return too_large == 0
