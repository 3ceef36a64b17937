"""Binary codes (Yan et al., CIKM 2021): the id's bits are dealt into blocks, and each block numbers a row."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...common.arrays import Int64Array, UInt64Array
from ...common.jit import kernel
from .shared import Partition, SharedMode


class BinaryCode(SharedMode):
    parts: Annotated[int, Field(ge=2, le=16)] = 3
    cut: Literal["succession", "skip"] = "succession"

    def partition(self, rows: int) -> Partition:
        bits = min((rows // self.parts).bit_length() - 1, 63 // self.parts)
        # What is left over lets the first few blocks have one more bit.
        wider = min((rows >> bits) - self.parts, self.parts - 1, 64 - bits * self.parts)
        widths = np.full(self.parts, bits) + (np.arange(self.parts) < wider)
        return partial(blocks, widths=widths, skip=self.cut == "skip")


@kernel
def blocks(ids: UInt64Array, widths: Int64Array, skip: bool) -> Int64Array:
    """Cut the low bits of each id into blocks: runs of bits, or with `skip` every k-th bit, for k blocks.

    >>> ids, widths = np.array([0b1001], np.uint64), np.array([2, 2])
    >>> blocks(ids, widths, False).tolist(), blocks(ids | 0b0100, widths, True).tolist()
    ([[1, 2]], [[3, 2]])
    """
    numbers = np.zeros((len(ids), len(widths)), np.int64)
    for i in range(len(ids)):
        bits, first = np.int64(ids[i]), 0
        for part, width in enumerate(widths):
            if skip:
                for bit in range(width):
                    numbers[i, part] |= (bits >> (part + bit * len(widths)) & 1) << bit
            else:
                numbers[i, part] = bits >> first & ((1 << width) - 1)
                first += width
    return numbers
