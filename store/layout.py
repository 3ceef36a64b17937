"""What the rows of a spec look like. A key's top 16 bits name its region, and the region fixes its fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..featurizer import Spec
from ..featurizer.arrays import Int64Array
from ..featurizer.errors import StoreError
from ..featurizer.hashing import HASH_BITS
from .optimizers import Optimizer
from .records import STAMP, Records

NEVER = 2**62
WAITING_SECONDS = 30 * 86_400  # how long occurrences are remembered in a slot without a ttl
SHARED = 1 << 15  # regions of shared rows have this bit; that of a slot's private rows is its id
KEY_BYTES = 8
POSITION = 2  # the words before a row's counts

# The columns of `Layout.table`. Times are in milliseconds, and sizes in words. COUNTS_AT is 0 without counts.
DIM, SIZE, TTL, WAITING_TTL, MIN_COUNT, COUNTS_AT, HALF = range(7)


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

    def key(self, number: int = 0) -> int:
        return (self.id - 2 * (self.id & SHARED) << HASH_BITS) + number


def row_size(dim: int, half: bool, optimizer: Optimizer) -> int:
    """Return the words in the payload of a row without counts."""
    return STAMP + (dim + 1 >> 1 if half else dim) + optimizer.state_size(dim)


def stored_bytes(size: int) -> int:
    return KEY_BYTES + 4 * size


class Layout:
    """The regions as arrays that kernels read: `table[region_of[key >> 48]]` describes a key's row."""

    def __init__(self, spec: Spec, optimizer: Optimizer, regions: Sequence[Region]) -> None:
        self.optimizer, self.regions = optimizer, regions
        self.width, self.seed, self.init_scale = spec.width, spec.seed, float(spec.init_scale)
        self.decay_rates = math.log(2) / np.array(spec.half_lives, np.float64)
        self.counted, self.halved = any(each.counts for each in regions), any(each.half for each in regions)
        self.region_of = np.full(2 * SHARED, -1, np.int32)  # shared keys are negative, and index from the end
        self.region_of[[region.id for region in regions]] = np.arange(len(regions))
        self.table = np.array([self._describe(region) for region in regions], np.int64)
        self.largest_size = int(self.table[:, SIZE].max())
        lives = np.where(self.table[:, MIN_COUNT] > 1, self.table[:, WAITING_TTL], self.table[:, TTL])
        self.shortest_life = int(lives.min())

    def _describe(self, region: Region) -> list[int]:
        ttl = NEVER if math.isinf(region.ttl) else round(region.ttl * 1000)
        waiting_ttl = WAITING_SECONDS * 1000 if ttl == NEVER else ttl
        plain = region.page_size or row_size(region.dim, region.half, self.optimizer)
        size = plain + (POSITION + 2 * len(self.decay_rates)) * region.counts
        return [region.dim, size, ttl, waiting_ttl, region.min_count, plain * region.counts, region.half]

    def column(self, keys: Int64Array, column: int) -> Int64Array:
        return self.table[:, column].take(self.region_of.take(keys >> HASH_BITS))

    def parse(self, data: bytes) -> Records:
        """Return stored bytes as records. Kernels check no bounds, so every size is checked here."""
        records = Records.parse(data)
        regions, sizes = self.region_of.take(records.keys >> HASH_BITS), records.sizes
        fitting = (sizes == self.table[:, SIZE].take(regions)) | (sizes == 0) | (sizes == STAMP)
        if not ((regions >= 0) & fitting).all():
            raise StoreError("The stored rows do not fit the stored spec. Restore them from a backup.")
        return records
