"""Log buckets, as the winners of Criteo's challenge cut counts, extended to fractions and negatives."""

import math
from functools import cache

import numpy as np

from ...common.arrays import Float64Array, Int64Array
from ...common.jit import kernel
from .base import Buckets

# A number's magnitude has a rank. 0, 1 and 2 are their own ranks. Then come the fractions below 2, and then the large
# numbers. The bucket is 1 + 2 * rank, or one more for a negative number.
_SMALLEST_FRACTION = -64
_LARGEST_FRACTION = 3
_FIRST_FRACTION_RANK = 3
_FIRST_LARGE_RANK = _FIRST_FRACTION_RANK + _LARGEST_FRACTION - _SMALLEST_FRACTION + 1
_SMALL_COUNTS = 4096


@kernel
def _log_buckets(numbers: Float64Array, count_buckets: Int64Array) -> Int64Array:
    """`count_buckets` holds the buckets of 0, 1, 2 and so on. Most numbers are small counts, and need no logarithm."""
    buckets = np.zeros(len(numbers), np.int64)
    for i, number in enumerate(numbers):
        count = int(number if 0 <= number < len(count_buckets) else -1.0)
        if count >= 0 and count == number:
            buckets[i] = count_buckets[count]
            continue
        size = abs(number)
        if size > 2:
            rank = _FIRST_LARGE_RANK + int(math.log(size) ** 2)
        elif size == 0 or size == 1 or size == 2:
            rank = int(size)
        elif size < 2:
            fraction = min(max(math.floor(4 * math.log2(size)), _SMALLEST_FRACTION), _LARGEST_FRACTION)
            rank = _FIRST_FRACTION_RANK + fraction - _SMALLEST_FRACTION
        else:  # NaN stays in bucket 0
            continue
        buckets[i] = 2 * rank + (2 if number < 0 else 1)
    return buckets


@cache
def _buckets_of_counts() -> Int64Array:
    return _log_buckets(np.arange(float(_SMALL_COUNTS)), np.zeros(0, np.int64))


class Log(Buckets):
    """Buckets that grow with the logarithm of x, and so need no fitting.

    Above 2, the token is "b" and floor((ln x)^2). For 0, 1 and 2, it is the digit. For any other x below 2, it is "f"
    and floor(4 log2 x), but at least -64. A negative number has the token of its magnitude after a minus sign.

    >>> [Log().text(x) for x in (3, 10, 1000, 2, 0, 0.5, -1, -100, math.nan)]
    ['b1', 'b5', 'b47', '2', '0', 'f-4', '-1', '-b21', '']
    """

    def buckets(self, numbers: Float64Array) -> Int64Array:
        return _log_buckets(numbers, _buckets_of_counts())

    @staticmethod
    def token(bucket: int) -> str:
        rank, negative = divmod(bucket - 1, 2)
        sign = "-" if negative else ""
        if rank >= _FIRST_LARGE_RANK:
            return f"{sign}b{rank - _FIRST_LARGE_RANK}"
        if rank >= _FIRST_FRACTION_RANK:
            return f"{sign}f{rank - _FIRST_FRACTION_RANK + _SMALLEST_FRACTION}"
        return f"{sign}{rank}"
