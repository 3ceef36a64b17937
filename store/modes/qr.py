"""Quotient-remainder embeddings (Shi et al., KDD 2020).

A FID's hash is divided by the size of a table. The remainder picks an embedding row of one table, and the quotient one
of another. Two FIDs then rarely share both rows, though each shares either row with many.
"""

import math
from functools import partial
from typing import Literal

import numpy as np

from ...common.arrays import Int64Array, UInt64Array
from ...common.jit import kernel
from .shared import Partition, SharedMode

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53)


class QuotientRemainder(SharedMode):
    """With `split = "radix"` the row numbers are the hash's last digits in some base.

    With "crt" they are its remainders by coprime moduli, as in the Chinese remainder theorem.
    """

    split: Literal["radix", "crt"] = "radix"

    @property
    def fewest_rows(self) -> int:
        return self.parts * (_PRIMES[self.parts - 1] if self.split == "crt" else 2)

    def partition(self, rows: int) -> Partition:
        if self.split == "crt":
            moduli = coprime_moduli(rows // self.parts, self.parts)
            return partial(remainders, moduli=np.array(moduli, np.uint64))
        return partial(digits, base=rows // self.parts, parts=self.parts)


@kernel
def digits(hashes: UInt64Array, base: int, parts: int) -> Int64Array:
    """Return the last digits of each hash, the lowest first. No two hashes below `base ** parts` share all of them.

    >>> digits(np.array([2001, 2002], np.uint64), 1000, 2).tolist()
    [[1, 2], [2, 2]]
    """
    numbers = np.empty((len(hashes), parts), np.int64)
    for i in range(len(hashes)):
        rest = hashes[i]
        for part in range(parts):
            rest, digit = divmod(rest, np.uint64(base))
            numbers[i, part] = digit
    return numbers


def coprime_moduli(largest: int, count: int) -> list[int]:
    """Return `count` pairwise coprime numbers, chosen greedily from `largest` down.

    >>> coprime_moduli(1000, 3)
    [1000, 999, 997]
    """
    moduli: list[int] = []
    for candidate in range(largest, 1, -1):
        if math.gcd(candidate, math.prod(moduli)) == 1:
            moduli.append(candidate)
        if len(moduli) == count:
            return moduli
    return list(_PRIMES[:count])  # the greedy choice ran out, as it can when `largest` is small


def remainders(hashes: UInt64Array, moduli: UInt64Array) -> Int64Array:
    """Return each hash modulo each modulus. No two hashes below the product of coprime moduli share all of them."""
    return (hashes[:, None] % moduli).view(np.int64)
