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
DIM, SIZE, TTL, WAITING_TTL, MIN_COUNT, COUNTS_AT = range(6)


@dataclass(frozen=True)
class Region:
    id: int
    slots: tuple[str, ...]
    dim: int
    ttl: float
    min_count: int = 1
    counts: bool = False


def row_size(dim: int, optimizer: Optimizer) -> int:
    """Return the words in the payload of a row without counts."""
    return STAMP + dim + optimizer.state_size(dim)


class Layout:
    """The regions as arrays that kernels read: `table[region_of[key >> 48]]` describes a key's row."""

    def __init__(self, spec: Spec, optimizer: Optimizer, regions: Sequence[Region]) -> None:
        self.optimizer, self.regions = optimizer, regions
        self.width, self.seed, self.init_scale = spec.width, spec.seed, float(spec.init_scale)
        self.decay_rates = math.log(2) / np.array(spec.half_lives, np.float64)
        self.counted = any(region.counts for region in regions)
        self.region_of = np.full(2 * SHARED, -1, np.int32)  # shared keys are negative, and index from the end
        self.region_of[[region.id for region in regions]] = np.arange(len(regions))
        self.table = np.array([self._describe(region) for region in regions], np.int64)
        self.largest_size = int(self.table[:, SIZE].max())
        lives = np.where(self.table[:, MIN_COUNT] > 1, self.table[:, WAITING_TTL], self.table[:, TTL])
        self.shortest_life = int(lives.min())

    def _describe(self, region: Region) -> list[int]:
        ttl = NEVER if math.isinf(region.ttl) else round(region.ttl * 1000)
        waiting_ttl = WAITING_SECONDS * 1000 if ttl == NEVER else ttl
        plain = row_size(region.dim, self.optimizer)
        size = plain + (POSITION + 2 * len(self.decay_rates)) * region.counts
        return [region.dim, size, ttl, waiting_ttl, region.min_count, plain * region.counts]

    def column(self, keys: Int64Array, column: int) -> Int64Array:
        return self.table[:, column].take(self.region_of.take(keys >> HASH_BITS))

    def parse(self, data: bytes) -> Records:
        """Return stored bytes as records. Kernels check no bounds, so every size is checked here."""
        records = Records.parse(data)
        regions, sizes = self.region_of.take(records.keys >> HASH_BITS), records.sizes
        if not (
            (regions >= 0) & ((sizes == self.table[:, SIZE].take(regions)) | (sizes == 0) | (sizes == STAMP))
        ).all():
            raise StoreError("The stored rows do not fit the stored spec. Restore them from a backup.")
        return records
