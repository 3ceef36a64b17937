"""The small facts about a shard that are committed with every change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from ...common.arrays import Int32Array, Int64Array
from ...common.errors import StoreError
from ...common.jit import kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..rows.layout import Layout
from ..table.probing import size_of
from ..table.records import HEADER, STAMP, Records
from ..types import Mark

# The columns of the census: the region's id, stored rows, waiting FIDs, labelled FIDs counted, and rows swept.
REGION, ROWS, WAITING, COUNTED, EXPIRED = _COLUMNS = range(5)
_NUMBERS = 3


class Ledger(NamedTuple):
    """`clock` is the event time and `swept` the end of the last sweep, in milliseconds. `census` is by region."""

    clock: int
    swept: int
    updates: int
    census: Int64Array
    mark: Mark | None
    fence: int = 0

    @classmethod
    def empty(cls, layout: Layout) -> "Ledger":
        census = np.zeros((len(layout.regions), len(_COLUMNS)), np.int64)
        census[:, REGION] = layout.ids
        return cls(0, 0, 0, census, None)

    @classmethod
    def parse(cls, data: bytes, layout: Layout) -> "Ledger":
        """The numbers come first, as int64, and then the mark as JSON."""
        if not data:
            return cls.empty(layout)
        try:
            numbers = np.frombuffer(data, np.int64, _NUMBERS + len(_COLUMNS) * len(layout.regions)).copy()
            mark = orjson.loads(data[numbers.nbytes :])
            clock, swept, updates = numbers[:_NUMBERS].tolist()
            census = numbers[_NUMBERS:].reshape(-1, len(_COLUMNS))
            if (census[:, REGION] != layout.ids).any():
                raise ValueError
            mark, fence = mark if isinstance(mark, list) else (mark, 0)
            return cls(clock, swept, updates, census, mark and Mark(**mark), fence)
        except (ValueError, TypeError):
            raise StoreError("The store's ledger is damaged. Restore it from a backup.") from None

    def pack(self) -> bytes:
        return (
            np.array(self[:_NUMBERS], np.int64).tobytes()
            + self.census.tobytes()
            + orjson.dumps([self.mark, self.fence])
        )

    @classmethod
    def combine(cls, ledgers: Sequence["Ledger"], layout: Layout) -> "Ledger":
        """Return the ledger of a whole namespace. Its mark is the last shard's, which an update reaches last."""
        censuses = np.array([ledger.fitted_to(layout).census for ledger in ledgers])
        census = censuses.sum(axis=0)
        census[:, [REGION, COUNTED]] = censuses[:, :, [REGION, COUNTED]].max(axis=0)
        return cls(max(each.clock for each in ledgers), 0, ledgers[0].updates, census, ledgers[-1].mark)

    def fitted_to(self, layout: Layout) -> "Ledger":
        """Return the ledger for another list of regions, and with a sweep due."""
        census, places = self.empty(layout).census, layout.region_of[self.census[:, REGION]]
        census[places[places >= 0]] = self.census[places >= 0]
        return self._replace(swept=0, census=census)

    def has_passed(self, mark: Mark) -> bool:
        return self.mark is not None and self.mark.run == mark.run and self.mark.sequence >= mark.sequence

    def total(self, kind: int) -> int:
        return int(self.census[:, kind].sum())

    @property
    def rows(self) -> int:
        return self.total(ROWS)

    @property
    def records(self) -> int:
        return _records(self.census)

    def plus(self, kind: int, regions: Int32Array, amounts: Int64Array | int) -> "Ledger":
        census = self.census.copy()
        np.add.at(census[:, kind], regions, amounts)
        return self._replace(census=census)

    def after(self, records: Records, old_refs: Int64Array, layout: Layout) -> "Ledger":
        """Return the ledger once these records have replaced the old ones."""
        census = self.census.copy()
        _recount(census, records.keys, records.starts, old_refs, layout.region_of)
        return self._replace(census=census)


@kernel
def _records(census: Int64Array) -> int:
    return census[:, ROWS].sum() + census[:, WAITING].sum()


@kernel
def _recount(census: Int64Array, keys: Int64Array, starts: Int64Array, refs: Int64Array, region_of: Int32Array) -> None:
    for i in range(len(keys)):
        old, new = size_of(refs[i]), starts[i + 1] - starts[i] - HEADER
        if old != new:
            region = region_of[keys[i] >> HASH_BITS]
            census[region, ROWS] += int(new > STAMP) - int(old > STAMP)
            census[region, WAITING] += int(new == STAMP) - int(old == STAMP)
