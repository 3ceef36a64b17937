"""The standardised number itself."""

import numpy as np

from ...common.arrays import Float32Array
from .base import Encoder


class Raw(Encoder):
    def dense_features(self, numbers: Float32Array) -> Float32Array:
        return np.multiply(numbers, 0.5)
