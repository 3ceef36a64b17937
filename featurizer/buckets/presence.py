"""The FID of a number that the model encodes itself."""

import numpy as np

from ...common.arrays import Float64Array, Int64Array
from .base import Buckets


class Presence(Buckets):
    """The token is "n" for any number, so the slot has two FIDs: one for missing, and one for present."""

    def buckets(self, numbers: Float64Array) -> Int64Array:
        return (~np.isnan(numbers)).astype(np.int64)

    @staticmethod
    def token(bucket: int) -> str:
        return "n"
