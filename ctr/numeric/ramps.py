"""What `dense = true` gives: the number, and its piecewise linear encoding (Gorishniy et al., 2022).

Each ramp rises over one stretch of the number's range and is flat elsewhere, so a weighted sum can follow any curve.
"""

import numpy as np

from ...common.arrays import Float32Array
from ...common.jit import kernel
from .base import Encoder

_RAMPS = 8
_MIDDLES = np.linspace(-1.75, 1.75, _RAMPS, dtype=np.float32)


class Ramps(Encoder):
    def dense_features(self, numbers: Float32Array) -> Float32Array:
        return _features(numbers, _MIDDLES)


@kernel
def _features(numbers: Float32Array, middles: Float32Array) -> Float32Array:
    """Return half of each number, and then each number's ramps. All those of a missing number are NaN."""
    examples, slots = numbers.shape
    features = np.empty((examples, slots * (1 + _RAMPS)), np.float32)
    half = np.float32(0.5)
    for example in range(examples):
        for slot in range(slots):
            number = numbers[example, slot]
            features[example, slot] = number * half
            for ramp in range(_RAMPS):
                rise = (number - middles[ramp]) / half
                clipped = half if rise > half else -half if rise < -half else rise
                features[example, np.uint64(slots + slot * _RAMPS + ramp)] = clipped
    return features
