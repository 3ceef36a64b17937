"""Buckets of equal width."""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Float64Array
from .edges import Edges


class Uniform(Edges):
    """The edges are evenly spaced between the least and the greatest number of the sample.

    >>> Uniform(bins=4).fit(np.array([0.0, 1.0, 100.0]), None)
    {'edges': [25.0, 50.0, 75.0]}
    """

    def fit(self, numbers: Float64Array, labels: Float32Array | None) -> dict[str, Any]:
        known = numbers[~np.isnan(numbers)]
        if not len(known):
            return {"edges": []}
        shares = np.arange(1, self.bins) / self.bins
        # Not low + share * (high - low), which can overflow.
        return {"edges": np.unique(known.min() * (1 - shares) + known.max() * shares).tolist()}
