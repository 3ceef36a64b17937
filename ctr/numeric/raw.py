"""The normalised number itself."""

import numpy as np

from ...common.arrays import Float32Array
from .base import Encoder


class Raw(Encoder):
    def columns(self, scores: Float32Array) -> Float32Array:
        return np.multiply(scores, 0.5)
