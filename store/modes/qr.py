"""Quotient and remainder (Shi et al., KDD 2020), and the general form with more digits."""

from functools import partial

import numpy as np

from ...featurizer.arrays import Int64Array, UInt64Array, kernel
from .shared import Partition, SharedMode


class QuotientRemainder(SharedMode):
    def partition(self, rows: int) -> Partition:
        return partial(digits, base=rows // self.parts, parts=self.parts)


@kernel
def digits(ids: UInt64Array, base: int, parts: int) -> Int64Array:
    """Return the last digits of each id, the lowest first. No two ids below `base ** parts` share all of them.

    >>> digits(np.array([2001, 2002], np.uint64), 1000, 2).tolist()
    [[1, 2], [2, 2]]
    """
    numbers = np.empty((len(ids), parts), np.int64)
    for i in range(len(ids)):
        rest = ids[i]
        for part in range(parts):
            rest, numbers[i, part] = divmod(rest, np.uint64(base))
    return numbers
