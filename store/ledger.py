"""The small facts about a namespace that are committed with every change."""

from typing import NamedTuple

import numpy as np
import orjson

from ..featurizer.arrays import Int32Array, Int64Array, kernel
from ..featurizer.hashing import HASH_BITS
from .layout import Layout
from .records import HEADER, STAMP, Records
from .results import Mark
from .table import size_of

ROWS, WAITING, COUNTED = range(3)


class Ledger(NamedTuple):
    """`clock` is the event time and `swept` the end of the last sweep, in milliseconds.

    `census` is (regions, 3): rows, waiting FIDs, and the labelled FIDs counted so far.
    """

    clock: int
    swept: int
    updates: int
    census: Int64Array
    mark: Mark | None

    @classmethod
    def parse(cls, data: bytes, layout: Layout) -> "Ledger":
        """The numbers come first, as int64, and then the mark as JSON."""
        count = 3 + 3 * len(layout.regions)
        numbers = np.frombuffer(data or bytes(8 * count), np.int64, count).copy()
        mark = orjson.loads(data[8 * count :] or b"null")
        clock, swept, updates = numbers[:3].tolist()
        return cls(clock, swept, updates, numbers[3:].reshape(-1, 3), mark and Mark(**mark))

    def pack(self) -> bytes:
        return np.array(self[:3], np.int64).tobytes() + self.census.tobytes() + orjson.dumps(self.mark)

    def has_passed(self, mark: Mark) -> bool:
        return self.mark is not None and self.mark.run == mark.run and self.mark.sequence >= mark.sequence

    def total(self, kind: int) -> int:
        return int(self.census[:, kind].sum())

    @property
    def records(self) -> int:
        return int(self.census[:, :COUNTED].sum())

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
