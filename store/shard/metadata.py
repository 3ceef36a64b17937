"""Shard metadata: the small facts that are committed with every log entry.

It is stored as int64 numbers and then JSON: the clock, the time of the last sweep, the number of updates, a row of
`totals` for each region, and last the marks, the fence and the generation.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...common.arrays import Int32Array, Int64Array
from ...common.errors import DamagedData, StoreUnavailable
from ...common.jit import kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..rows.layout import NEVER, TTL, Layout
from ..rows.stored import StoredRows
from ..rows.ttl import idle_time, is_expired
from ..table.probing import OFFSET_SHIFT, size_of
from ..table.records import HEADER, STAMP, Records
from ..types import Mark

IMPORTING = "fidstore import"  # the run in the mark of a namespace that is half imported
REMEMBERED_RUNS = 100  # besides the one that wrote last

# The columns of `Metadata.totals`: the region's id, its embedding rows, its FIDs that wait for `min_count`, the
# labelled FIDs that its counts have seen, and the rows that were past their ttl when a write replaced or erased them.
REGION, ROWS, WAITING, LABELLED, EXPIRED = range(5)
_COLUMNS = 5
_LEADING_NUMBERS = 3


class Metadata(NamedTuple):
    """`clock` is the event time and `swept` the end of the last sweep, in milliseconds.

    `totals` has a row for each region. `mark` is the last that was committed, and `earlier_runs` has the last sequence
    of other runs, oldest first. Every shard has its own copy of the clock, the marks, the fence and `LABELLED`, so an
    update that moves one of them goes to all shards. `generation` counts how often the namespace has been replaced.
    """

    clock: int
    swept: int
    updates: int
    totals: Int64Array
    mark: Mark | None
    earlier_runs: Mapping[str, int]
    fence: int
    generation: int

    @classmethod
    def empty(cls, layout: Layout) -> "Metadata":
        totals = np.zeros((len(layout.regions), _COLUMNS), np.int64)
        totals[:, REGION] = layout.region_ids
        return cls(0, 0, 0, totals, None, {}, 0, 0)

    @classmethod
    def parse(cls, data: bytes, layout: Layout) -> "Metadata":
        if not data:
            return cls.empty(layout)
        try:
            json_start = data.rindex(0) + 1  # the last number ends in a zero byte, and JSON has none
            numbers = np.frombuffer(data[:json_start], np.int64).copy()
            clock, swept, updates = numbers[:_LEADING_NUMBERS].tolist()
            totals = numbers[_LEADING_NUMBERS:].reshape(-1, _COLUMNS)
            return cls(clock, swept, updates, totals, *_parse_json(data[json_start:])).fitted_to(layout)
        except (ValueError, TypeError, KeyError, IndexError):
            raise DamagedData("The store's shard metadata is damaged. Restore it from a backup.") from None

    def pack(self) -> bytes:
        numbers = np.array([self.clock, self.swept, self.updates], np.int64)
        rest = {
            "mark": self.mark,
            "earlier_runs": self.earlier_runs,
            "fence": self.fence,
            "generation": self.generation,
        }
        return numbers.tobytes() + self.totals.tobytes() + orjson.dumps(rest)

    def fitted_to(self, layout: Layout) -> "Metadata":
        """Return it with one row of totals for each region of a layout, which a changed spec may have added to."""
        ids = self.totals[:, REGION]
        if ids.tobytes() == layout.region_ids.tobytes():
            return self
        totals = self.empty(layout).totals
        regions = layout.region_of[ids]
        totals[regions[regions >= 0]] = self.totals[regions >= 0]
        return self._replace(totals=totals)

    def has_passed(self, mark: Mark) -> bool:
        """Whether the update that has this mark, or a later one of its run, has been applied."""
        if self.mark is not None and self.mark.run == mark.run:
            return self.mark.sequence >= mark.sequence
        return self.earlier_runs.get(_short_name(mark.run), -1) >= mark.sequence

    def require_imported(self) -> None:
        if self.mark is not None and self.mark.run == IMPORTING:
            raise StoreUnavailable("An import into this namespace has not finished. Wait for it, or run it again.")

    def with_mark(self, mark: Mark) -> "Metadata":
        if self.mark is None or self.mark.run == mark.run:
            return self._replace(mark=mark)
        earlier_runs = {**self.earlier_runs, _short_name(self.mark.run): self.mark.sequence}
        earlier_runs.pop(_short_name(mark.run), None)
        return self._replace(mark=mark, earlier_runs=dict(list(earlier_runs.items())[-REMEMBERED_RUNS:]))

    def total(self, column: int) -> int:
        return _total(self.totals, column)

    @property
    def records(self) -> int:
        """How many records the shard holds."""
        return self.total(ROWS) + self.total(WAITING)

    def with_column(self, column: int, values: Int64Array) -> "Metadata":
        totals = self.totals.copy()
        totals[:, column] = values
        return self._replace(totals=totals)

    def recounted(self, records: Records, old: StoredRows, layout: Layout) -> tuple["Metadata", int]:
        """Return the metadata once these records have replaced the old ones, and how many more rows there are."""
        totals = self.totals.copy()
        more_rows = _recount(totals, records.starts, *old, layout.region_of, layout.table_at(old.now))
        return self._replace(totals=totals), more_rows


def labelled_so_far(shards: Sequence[Metadata], pick: np.ufunc = np.maximum) -> Int64Array:
    """Return each region's labelled FIDs, by which its counts decay. Shards agree, unless an update is under way."""
    labelled = shards[0].totals[:, LABELLED].copy()
    for metadata in shards[1:]:
        pick(labelled, metadata.totals[:, LABELLED], out=labelled)
    return labelled


def combine(shards: Sequence[Metadata]) -> tuple[Metadata, Mark | None]:
    """Return the metadata of a whole namespace, and the mark of an update that has reached only some shards."""
    totals = np.sum([metadata.totals for metadata in shards], axis=0)
    totals[:, REGION] = shards[0].totals[:, REGION]
    totals[:, LABELLED] = labelled_so_far(shards)

    marks = {metadata.mark for metadata in shards if metadata.mark is not None}
    partial = {mark for mark in marks if not all(metadata.has_passed(mark) for metadata in shards)}
    settled = next((metadata for metadata in shards if metadata.mark not in partial), None)
    whole = Metadata(
        clock=max(metadata.clock for metadata in shards),
        swept=0,
        updates=max(metadata.updates for metadata in shards),
        totals=totals,
        mark=settled.mark if settled else None,
        earlier_runs=(settled or shards[0]).earlier_runs,
        fence=max(metadata.fence for metadata in shards),
        generation=max(metadata.generation for metadata in shards),
    )
    return whole, min(partial, key=lambda mark: (mark.sequence, mark.run), default=None)


def _parse_json(data: bytes) -> tuple[Mark | None, dict[str, int], int, int]:
    fields: Any = orjson.loads(data)
    if fields is None or "fence" not in fields:  # format 1 has only the mark
        fields = {"mark": fields, "earlier_runs": {}, "fence": 0, "generation": 0}
    mark = None if fields["mark"] is None else Mark(**fields["mark"])
    return mark, dict(fields["earlier_runs"]), int(fields["fence"]), int(fields["generation"])


@lru_cache(maxsize=1024)
def _short_name(run: str) -> str:
    return hashlib.blake2b(run.encode(), digest_size=8).hexdigest()


@kernel
def _total(totals: Int64Array, column: int) -> int:
    return totals[:, column].sum()


@kernel
def _recount(
    totals: Int64Array,
    starts: Int64Array,
    keys: Int64Array,
    refs: Int64Array,
    arena: Int32Array,
    now: int,
    region_of: Int32Array,
    regions: Int64Array,
) -> int:
    more_rows = 0
    for i in range(len(keys)):
        old_size = size_of(refs[i])
        new_size = starts[i + 1] - starts[i] - HEADER
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        if old_size > STAMP and regions[region, TTL] != NEVER:
            idle = idle_time(arena, refs[i] >> OFFSET_SHIFT, now)
            if is_expired(regions, region, idle, waiting=False):
                totals[region, EXPIRED] += 1
        if old_size != new_size:
            change = int(new_size > STAMP) - int(old_size > STAMP)
            more_rows += change
            totals[region, ROWS] += change
            totals[region, WAITING] += int(new_size == STAMP) - int(old_size == STAMP)
    return more_rows
