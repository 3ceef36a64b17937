"""The small facts about a namespace that are committed with every change."""

from typing import NamedTuple

import numpy as np

from ..featurizer.arrays import Int32Array, Int64Array, kernel
from ..featurizer.errors import StoreError
from ..featurizer.hashing import HASH_BITS
from .layout import Layout
from .records import HEADER, STAMP, Records
from .table import size_of

ROWS, WAITING = range(2)


class Ledger(NamedTuple):
    """`clock` is the event time and `swept` the end of the last sweep, in milliseconds. `census` is (regions, 2)."""

    clock: int
    swept: int
    census: Int64Array

    @classmethod
    def parse(cls, data: bytes, layout: Layout) -> "Ledger":
        size = 8 * (2 + 2 * len(layout.regions))
        if len(data) not in (0, size):
            raise StoreError("The store's counts do not fit its spec. Restore it from a backup.")
        numbers = np.frombuffer(data or bytes(size), np.int64).copy()
        return cls(int(numbers[0]), int(numbers[1]), numbers[2:].reshape(-1, 2))

    def pack(self) -> bytes:
        return np.array([self.clock, self.swept], np.int64).tobytes() + self.census.tobytes()

    def total(self, kind: int) -> int:
        return int(self.census[:, kind].sum())

    def after(self, records: Records, old_refs: Int64Array, layout: Layout) -> "Ledger":
        """Return the ledger once these records have replaced the old ones."""
        census = self.census.copy()
        _recount(census, records.keys, records.starts, old_refs, layout.region_of)
        return self._replace(census=census)


@kernel
def _recount(census: Int64Array, keys: Int64Array, starts: Int64Array, refs: Int64Array, region_of: Int32Array) -> None:
    for i in range(len(keys)):
        old, new = size_of(refs[i]), starts[i + 1] - starts[i] - HEADER
        if old != new:
            region = region_of[keys[i] >> HASH_BITS]
            census[region, ROWS] += int(new > STAMP) - int(old > STAMP)
            census[region, WAITING] += int(new == STAMP) - int(old == STAMP)
