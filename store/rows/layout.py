"""The layout of every record that a spec can store.

The top 16 bits of a key are the id of its region. All records of a region have the same dim, ttl and fields.

    mode `full`       each slot is a region, whose id is the slot's id. The key of an embedding row is the FID itself.
    the other modes   a pool of slots is a region, whose id has the bit `SHARED`. Its keys are therefore negative.

Kernels cannot read Python objects, so `Layout` also gives the regions as a table of integers.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...common.arrays import Float64Array, Int64Array
from ...common.errors import DamagedData
from ...featurizer import Spec
from ...featurizer.fids.hashing import HASH_BITS
from ..optimizers import Optimizer
from ..table.records import STAMP, WORD_BYTES, Records

NEVER = 2**62  # the ttl, in milliseconds, of a region that has none
WAITING_SECONDS = 30 * 86_400  # how long a waiting FID's occurrences are remembered in a slot without a ttl
SHARED = 1 << 15  # the top bit of a region's id
REGION_IDS = 1 << 16
RENEWALS_PER_TTL = 10  # a lookup renews an embedding row only if it has been idle for a tenth of its ttl
KEY_BYTES = 8
COUNTS_HEADER = 2  # the counts start with this many words, which say when they were last decayed
GONE = 1e-18  # a count that has decayed by this much is zero, since denormal floats are slow to compute with

# The columns of `Layout.table`. Times are in milliseconds, and sizes in words.
DIM = 0  # the number of weights
SIZE = 1  # the size of an embedding row's payload
TTL = 2
WAITING_TTL = 3  # the ttl of a FID that has not reached `min_count`
MIN_COUNT = 4
COUNTS_AT = 5  # where the counts start in the payload, or 0 if there are none
HALF = 6  # 1 if the weights are float16, and otherwise 0
RENEW_AFTER = 7  # the idle time after which a lookup renews an embedding row


@dataclass(frozen=True)
class Region:
    """A set of records with the same layout."""

    id: int
    slots: tuple[str, ...]
    dim: int
    ttl: float  # seconds
    half: bool = False  # whether the weights are float16
    min_count: int = 1
    counts: bool = False
    page_size: int = 0  # if not 0, the records are pages of this many words, which their mode lays out itself
    spread: bool = False  # whether the records are spread over all shards; otherwise they are all in one

    def key(self, number: int = 0) -> int:
        """Return the key of the region's record with this number, as a signed 64-bit integer."""
        signed_id = self.id - REGION_IDS if self.id & SHARED else self.id
        return (signed_id << HASH_BITS) + number


class TtlChange(NamedTuple):
    """What a region remembers about its last change of ttl. Times are in milliseconds.

    A longer ttl must not revive records that were forgotten and not yet swept. So an embedding row last seen at `floor`
    or before stays forgotten, and so does a waiting FID last seen at `waiting_floor` or before.

    A shorter ttl must not forget embedding rows that are in use. Under the old ttl, a lookup did not renew a row that
    had been idle for `lag` or less. So a row stamped before the change counts as seen up to `lag` later.
    """

    changed_at: int
    floor: int
    waiting_floor: int
    lag: int


def row_size(dim: int, half: bool, optimizer: Optimizer) -> int:
    """Return the size in words of an embedding row's payload, without counts."""
    weight_words = (dim + 1) // 2 if half else dim
    return STAMP + weight_words + optimizer.state_size(dim)


def stored_bytes(size: int) -> int:
    """Return what a record with a payload of `size` words counts against a budget."""
    return KEY_BYTES + WORD_BYTES * size


class Layout:
    """The regions of a spec, and the spec's settings for embedding rows. It never changes once made.

    `region_of[key >> HASH_BITS]` is the index of a key's region in `regions` and in `table`, or -1 if there is none.
    A negative key indexes `region_of` from the end, which is where the ids with the bit `SHARED` are.
    """

    def __init__(
        self, spec: Spec, optimizer: Optimizer, regions: Sequence[Region], history: Mapping[int, TtlChange]
    ) -> None:
        """`history` is by region id. The attribute of that name is by region index."""
        self.optimizer = optimizer
        self.width = spec.width
        self.seed = spec.seed
        self.init_scale = float(spec.init_scale)
        self.decay_rates = math.log(2) / np.array(spec.half_lives, np.float64)
        self.count_shape = spec.count_shape
        self.count_floats = spec.count_floats

        self.regions = regions
        self.region_ids = np.array([region.id for region in regions])
        self.region_of = np.full(REGION_IDS, -1, np.int32)
        self.region_of[self.region_ids] = np.arange(len(regions))
        self.table = np.array([self._table_row(region) for region in regions], np.int64)
        self.history = {int(self.region_of[region_id]): change for region_id, change in history.items()}

        self.has_counts = any(region.counts for region in regions)
        self.has_float16 = any(region.half for region in regions)
        self.largest_size = int(self.table[:, SIZE].max())
        ttls = np.where(self.table[:, MIN_COUNT] > 1, self.table[:, WAITING_TTL], self.table[:, TTL])
        self.shortest_ttl = int(ttls[ttls > 0].min())  # retired slots have a ttl of 0, and are left out

    @cached_property
    def decay_table(self) -> Float64Array:
        """(8, 256, half-lives): the decay over as many steps as each value of each byte of a number stands for.

        The decay over any number of steps is the product of its bytes' entries, which is quicker than an exponential.
        """
        steps = np.outer(256.0 ** np.arange(8), np.arange(256))
        decays = np.exp(-steps[:, :, None] * self.decay_rates)
        return np.where(decays > GONE, decays, 0)

    def _table_row(self, region: Region) -> list[int]:
        ttl = NEVER if math.isinf(region.ttl) else round(region.ttl * 1000)
        waiting_ttl = WAITING_SECONDS * 1000 if ttl == NEVER else ttl
        size = region.page_size or row_size(region.dim, region.half, self.optimizer)
        counts_at = 0
        if region.counts:
            counts_at = size
            size += COUNTS_HEADER + self.count_floats
        return [region.dim, size, ttl, waiting_ttl, region.min_count, counts_at, region.half, ttl // RENEWALS_PER_TTL]

    def table_at(self, now: int) -> Int64Array:
        """Return the table with each region's `TtlChange` worked into its ttls, which are then right only at `now`."""
        if not self.history:
            return self.table
        table = self.table.copy()
        for region, change in self.history.items():
            ttl, waiting_ttl = table[region, [TTL, WAITING_TTL]].tolist()
            if ttl > 0 and now < change.changed_at + ttl:
                ttl += change.lag
            table[region, TTL] = min(ttl, now - change.floor, NEVER)
            table[region, WAITING_TTL] = min(waiting_ttl, now - change.waiting_floor)
        return table

    def history_at(self, region: int, now: int) -> TtlChange:
        """Return what the region with this index must remember if its ttl is changed at `now`."""
        ttl, waiting_ttl = self.table_at(now)[region, [TTL, WAITING_TTL]].tolist()
        lag_from_earlier_change = ttl - int(self.table[region, TTL])
        return TtlChange(
            changed_at=now,
            floor=now - ttl if ttl < NEVER // 2 else -NEVER,
            waiting_floor=now - waiting_ttl,
            lag=max(int(self.table[region, RENEW_AFTER]), lag_from_earlier_change),
        )

    def column(self, keys: Int64Array, column: int, now: int | None = None) -> Int64Array:
        """Return each key's value in a column of `table`, or of `table_at(now)`."""
        table = self.table if now is None else self.table_at(now)
        return table[:, column].take(self.region_of.take(keys >> HASH_BITS))

    def parse(self, data: bytes | bytearray) -> Records:
        """Split stored bytes into records. Kernels check no bounds, so every region and size is checked here."""
        records = Records.parse(data)
        regions = self.region_of.take(records.keys >> HASH_BITS)
        sizes = records.sizes
        valid_size = (sizes == self.table[:, SIZE].take(regions)) | (sizes == 0) | (sizes == STAMP)
        if not ((regions >= 0) & valid_size).all():
            raise DamagedData("The stored rows do not fit the stored spec. Restore them from a backup.")
        return records
