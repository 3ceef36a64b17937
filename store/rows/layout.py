"""What the rows of a spec look like. A key's top 16 bits name its region, and the region fixes its fields."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common.arrays import Int64Array
from ...common.errors import StoreError
from ...featurizer import Spec
from ...featurizer.fids.hashing import HASH_BITS
from ..optimizers import Optimizer
from ..table.records import STAMP, Records

NEVER = 2**62
WAITING_SECONDS = 30 * 86_400  # how long occurrences are remembered in a slot without a ttl
SHARED = 1 << 15  # regions of shared rows have this bit; that of a slot's private rows is its id
RENEWALS_PER_TTL = 10  # a lookup renews a row once this share of its ttl has passed
KEY_BYTES = 8
POSITION = 2  # the words before a row's counts

# The columns of `Layout.table`. Times are in milliseconds, and sizes in words. COUNTS_AT is 0 without counts.
DIM, SIZE, TTL, WAITING_TTL, MIN_COUNT, COUNTS_AT, HALF, RENEW_AFTER = range(8)


@dataclass(frozen=True)
class Region:
    """Rows of `dim` weights, in float16 if `half`; or, with `page_size`, records that their mode lays out itself."""

    id: int
    slots: tuple[str, ...]
    dim: int
    ttl: float
    half: bool = False
    min_count: int = 1
    counts: bool = False
    page_size: int = 0
    spread: bool = False  # whether its records go to any shard, or all to one, since an update computes them together

    def key(self, number: int = 0) -> int:
        return (self.id - 2 * (self.id & SHARED) << HASH_BITS) + number


class History(NamedTuple):
    """What a region remembers of its last change of ttl, in milliseconds.

    Records stamped up to `floor`, or `waiting_floor`, were forgotten by then, and stay so. Under the old ttl a stamp
    could lag the last lookup by `lag`, so a shorter ttl gives the rows of that time as much grace.
    """

    changed_at: int
    floor: int
    waiting_floor: int
    lag: int


def row_size(dim: int, half: bool, optimizer: Optimizer) -> int:
    """Return the words in the payload of a row without counts."""
    return STAMP + (dim + 1 >> 1 if half else dim) + optimizer.state_size(dim)


def stored_bytes(size: int) -> int:
    return KEY_BYTES + 4 * size


class Layout:
    """The regions as arrays that kernels read: `table[region_of[key >> 48]]` describes a key's row."""

    def __init__(
        self, spec: Spec, optimizer: Optimizer, regions: Sequence[Region], history: Mapping[int, History]
    ) -> None:
        self.optimizer, self.regions = optimizer, regions
        self.width, self.seed, self.init_scale = spec.width, spec.seed, float(spec.init_scale)
        self.decay_rates = math.log(2) / np.array(spec.half_lives, np.float64)
        self.counted, self.halved = any(each.counts for each in regions), any(each.half for each in regions)
        self.region_of = np.full(2 * SHARED, -1, np.int32)  # shared keys are negative, and index from the end
        self.ids = np.array([region.id for region in regions])
        self.region_of[self.ids] = np.arange(len(regions))
        self.table = np.array([self._describe(region) for region in regions], np.int64)
        self.largest_size = int(self.table[:, SIZE].max())
        lives = np.where(self.table[:, MIN_COUNT] > 1, self.table[:, WAITING_TTL], self.table[:, TTL])
        self.history = {int(self.region_of[region]): each for region, each in history.items()}
        self.shortest_life = int(lives[lives > 0].min())  # a retired slot has a ttl of 0

    def _describe(self, region: Region) -> list[int]:
        ttl = NEVER if math.isinf(region.ttl) else round(region.ttl * 1000)
        waiting_ttl = WAITING_SECONDS * 1000 if ttl == NEVER else ttl
        plain = region.page_size or row_size(region.dim, region.half, self.optimizer)
        size = plain + (POSITION + 2 * len(self.decay_rates)) * region.counts
        return [
            region.dim,
            size,
            ttl,
            waiting_ttl,
            region.min_count,
            plain * region.counts,
            region.half,
            ttl // RENEWALS_PER_TTL,
        ]

    def table_at(self, now: int) -> Int64Array:
        """Return the table, with the ttls that are in force at this moment after a change."""
        if not self.history:
            return self.table
        table = self.table.copy()
        for place, (changed_at, floor, waiting_floor, lag) in self.history.items():
            ttl, waiting_ttl = table[place, [TTL, WAITING_TTL]].tolist()
            grace = lag if ttl and now - ttl < changed_at else 0
            table[place, [TTL, WAITING_TTL]] = (
                min(ttl + grace, now - floor, NEVER),
                min(waiting_ttl, now - waiting_floor),
            )
        return table

    def history_at(self, place: int, now: int) -> History:
        """Return what to remember of a region's present ttl, if it is changed now."""
        ttl, waiting_ttl = self.table_at(now)[place, [TTL, WAITING_TTL]].tolist()
        lag = max(int(self.table[place, RENEW_AFTER]), ttl - int(self.table[place, TTL]))
        return History(now, now - ttl if ttl < NEVER // 2 else -NEVER, now - waiting_ttl, lag)

    def column(self, keys: Int64Array, column: int, now: int | None = None) -> Int64Array:
        table = self.table if now is None else self.table_at(now)
        return table[:, column].take(self.region_of.take(keys >> HASH_BITS))

    def parse(self, data: bytes | bytearray) -> Records:
        """Return stored bytes as records. Kernels check no bounds, so every size is checked here."""
        records = Records.parse(data)
        regions, sizes = self.region_of.take(records.keys >> HASH_BITS), records.sizes
        fitting = (sizes == self.table[:, SIZE].take(regions)) | (sizes == 0) | (sizes == STAMP)
        if not ((regions >= 0) & fitting).all():
            raise StoreError("The stored rows do not fit the stored spec. Restore them from a backup.")
        return records
