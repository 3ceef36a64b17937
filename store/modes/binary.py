"""Binary codes (Yan et al., CIKM 2021): a FID's hash is cut into blocks of bits, and each block picks a row."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...common.arrays import Int64Array, UInt64Array
from ...common.jit import kernel
from .shared import Partition, SharedMode


class BinaryCode(SharedMode):
    """With `cut = "succession"` a block is a run of adjacent bits. With "skip", k blocks each take every k-th bit."""

    parts: Annotated[int, Field(ge=2, le=16)] = 3
    cut: Literal["succession", "skip"] = "succession"

    def partition(self, rows: int) -> Partition:
        bits = min((rows // self.parts).bit_length() - 1, 63 // self.parts)
        # A block of b bits needs 2^b rows. The rows that are left over give the first few blocks one more bit.
        wider_blocks = min((rows >> bits) - self.parts, self.parts - 1, 64 - bits * self.parts)
        widths = np.full(self.parts, bits)
        widths[:wider_blocks] += 1
        return partial(blocks, widths=widths, skip=self.cut == "skip")


@kernel
def blocks(hashes: UInt64Array, widths: Int64Array, skip: bool) -> Int64Array:
    """Cut the low bits of each hash into blocks of these widths. Return their values, shape (hashes, blocks).

    >>> blocks(np.array([0b1101], np.uint64), np.array([2, 2]), skip=False).tolist()
    [[1, 3]]
    >>> blocks(np.array([0b1101], np.uint64), np.array([2, 2]), skip=True).tolist()
    [[3, 2]]
    """
    numbers = np.zeros((len(hashes), len(widths)), np.int64)
    for i in range(len(hashes)):
        bits = np.int64(hashes[i])
        first_bit = 0
        for part, width in enumerate(widths):
            if skip:
                for bit in range(width):
                    numbers[i, part] |= ((bits >> (part + bit * len(widths))) & 1) << bit
            else:
                numbers[i, part] = (bits >> first_bit) & ((1 << width) - 1)
                first_bit += width
    return numbers
