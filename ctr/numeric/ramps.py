"""What `dense = true` gives: the number, and its piecewise linear encoding (Gorishniy et al., 2022).

Each ramp rises over one stretch of the number's range and is flat elsewhere, so a weighted sum can follow any curve.
"""

import numpy as np

from ...common.arrays import Float32Array
from .base import Encoder

_RAMPS = 8
_MIDDLES = np.linspace(-1.75, 1.75, _RAMPS, dtype=np.float32)


class Ramps(Encoder):
    def dense_features(self, numbers: Float32Array) -> Float32Array:
        ramps = ((numbers.repeat(_RAMPS, 1) - np.tile(_MIDDLES, numbers.shape[1])) * 2).clip(-0.5, 0.5)
        return np.hstack([numbers / 2, ramps], dtype=np.float32)
