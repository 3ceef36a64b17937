"""The hashing trick: a FID's hash picks one embedding row of a fixed table. It is the baseline for the other modes."""

from functools import partial
from typing import Literal

from .qr import digits
from .shared import Partition, SharedMode


class Hash(SharedMode):
    parts: Literal[1] = 1  # pyright: ignore[reportIncompatibleVariableOverride]

    def partition(self, rows: int) -> Partition:
        return partial(digits, base=rows, parts=1)
