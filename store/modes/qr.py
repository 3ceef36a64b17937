"""Quotient and remainder (Shi et al., KDD 2020), and its general forms: more digits, or Chinese remainders."""

import math
from functools import partial
from typing import Literal

import numpy as np

from ...common.arrays import Int64Array, UInt64Array
from ...common.jit import kernel
from .shared import Partition, SharedMode

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53)


class QuotientRemainder(SharedMode):
    split: Literal["radix", "crt"] = "radix"

    @property
    def fewest_rows(self) -> int:
        return self.parts * (_PRIMES[self.parts - 1] if self.split == "crt" else 2)

    def partition(self, rows: int) -> Partition:
        if self.split == "crt":
            return partial(residues, moduli=np.array(coprime_moduli(rows // self.parts, self.parts), np.uint64))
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


def coprime_moduli(largest: int, count: int) -> list[int]:
    """Return large numbers up to `largest`, no two with a common factor.

    >>> coprime_moduli(1000, 3)
    [1000, 999, 997]
    """
    moduli: list[int] = []
    for candidate in range(largest, 1, -1):
        if math.gcd(candidate, math.prod(moduli)) == 1:
            moduli.append(candidate)
        if len(moduli) == count:
            return moduli
    return list(_PRIMES[:count])


def residues(ids: UInt64Array, moduli: UInt64Array) -> Int64Array:
    """Return each id modulo each modulus. No two ids below the product of coprime moduli share all of them."""
    return (ids[:, None] % moduli).view(np.int64)
