"""What `dense = true` gives: the number, and ramps that together can draw any curve of it (Gorishniy et al., 2022)."""

import numpy as np

from ...common.arrays import Float32Array
from .base import Encoder

_RAMPS = 8
_MIDDLES = np.linspace(-1.75, 1.75, _RAMPS, dtype=np.float32)


class Ramps(Encoder):
    def columns(self, scores: Float32Array) -> Float32Array:
        ramps = ((scores.repeat(_RAMPS, 1) - np.tile(_MIDDLES, scores.shape[1])) * 2).clip(-0.5, 0.5)
        return np.hstack([scores / 2, ramps], dtype=np.float32)
