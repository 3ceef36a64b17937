"""Buckets of equal frequency."""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Float64Array
from .edges import Edges


class Quantile(Edges):
    """A value that would fill more than a bucket gets one to itself. The other values share the other buckets.

    >>> Quantile(bins=3).fit(np.array([0.0] * 96 + [1, 2, 3, 4]), None)
    {'edges': [1.0, 3.0]}
    """

    def fit(self, numbers: Float64Array, labels: Float32Array | None) -> dict[str, Any]:
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        shares = counts.astype(np.float64)
        # Cap each value's share at one bucket. That shrinks the buckets, so repeat until it has settled.
        for _ in range(50):
            shares = np.minimum(shares, max(shares.sum() / self.bins, 1))
        buckets = ((np.cumsum(shares) - shares / 2) * self.bins // max(shares.sum(), 1)).astype(np.int64)
        return {"edges": values[1:][np.diff(buckets) > 0].tolist()}
