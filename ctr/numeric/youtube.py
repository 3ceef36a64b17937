"""x^2, x and sqrt x of a number scaled to [0, 1] (Covington et al., RecSys 2016)."""

import numpy as np
from scipy.special import ndtr

from ...common.arrays import Float32Array
from .base import Encoder


class YouTube(Encoder):
    def dense_features(self, numbers: Float32Array) -> Float32Array:
        share = ndtr(numbers)
        return np.hstack([share * share - 1 / 3, share - 1 / 2, np.sqrt(share) - 2 / 3])
