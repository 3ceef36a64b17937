"""Log buckets, as the winners of Criteo's challenge cut counts, extended to fractions and negatives."""

import math
from functools import cache

import numpy as np

from ...common.arrays import Float64Array, Int64Array
from ...common.jit import kernel
from .base import Buckets

# A magnitude has a rank: 0, 1 and 2 are themselves, then come the fractions, then the large numbers.
_SMALLEST_FRACTION = -64
_FRACTIONS = 3
_LARGE = _FRACTIONS - _SMALLEST_FRACTION + 4


@kernel
def _log_buckets(numbers: Float64Array, of_counts: Int64Array) -> Int64Array:
    """`of_counts` are the buckets of 0, 1, 2 and so on, where known: most numbers are small counts."""
    buckets = np.zeros(len(numbers), np.int64)
    for i, number in enumerate(numbers):
        size, count = abs(number), int(number if 0 <= number < len(of_counts) else -1.0)
        if count >= 0 and count == number:
            buckets[i] = of_counts[count]
            continue
        if size > 2:
            rank = _LARGE + int(math.log(size) ** 2)
        elif size == 0 or size == 1 or size == 2:
            rank = int(size)
        elif size < 2:
            rank = _FRACTIONS - _SMALLEST_FRACTION + min(max(math.floor(4 * math.log2(size)), _SMALLEST_FRACTION), 3)
        else:
            continue
        buckets[i] = 1 + 2 * rank + (number < 0)
    return buckets


@cache
def _buckets_of_counts() -> Int64Array:
    return _log_buckets(np.arange(4096.0), np.zeros(0, np.int64))


class Log(Buckets):
    """Above 2, "b" and floor((ln x)^2). 0, 1 and 2 are their digits. Between, "f" and floor(4 log2 x), from -64 up.

    A negative number has the token of its magnitude after a minus sign.

    >>> [Log().text(x) for x in (3, 10, 1000, 2, 0, 0.5, -1, -100, math.nan)]
    ['b1', 'b5', 'b47', '2', '0', 'f-4', '-1', '-b21', '']
    """

    def buckets(self, numbers: Float64Array) -> Int64Array:
        return _log_buckets(numbers, _buckets_of_counts())

    @staticmethod
    def token(bucket: int) -> str:
        rank, negative = divmod(bucket - 1, 2)
        if rank >= _LARGE:
            return f"{'-' * negative}b{rank - _LARGE}"
        if rank >= _FRACTIONS:
            return f"{'-' * negative}f{rank - _FRACTIONS + _SMALLEST_FRACTION}"
        return f"{'-' * negative}{rank}"
