"""A namespace's statistics: from the totals in its shard metadata, or by counting the records that are alive."""

from collections.abc import Iterable

import numpy as np

from ...common.arrays import Int64Array
from ...featurizer.fids.hashing import HASH_BITS
from ..rows import ttl
from ..rows.layout import SIZE, Layout, stored_bytes
from ..table.records import STAMP, Records
from ..types import RegionStats
from .metadata import EXPIRED, ROWS, WAITING


def region_stats(layout: Layout, totals: Int64Array) -> list[RegionStats]:
    """Describe each region. `totals` are those of `Metadata`."""
    regions = []
    for region, own, size in zip(layout.regions, totals.tolist(), layout.table[:, SIZE].tolist(), strict=True):
        held = own[ROWS] * stored_bytes(size) + own[WAITING] * stored_bytes(STAMP)
        regions.append(RegionStats(list(region.slots), own[ROWS], own[WAITING], own[EXPIRED], held))
    return regions


def live_totals(layout: Layout, totals: Int64Array, pages: Iterable[Records], now: int) -> Int64Array:
    """Return the totals as a sweep at `now` would leave them. `pages` hold every record."""
    live = totals.copy()
    live[:, [ROWS, WAITING]] = 0
    for page in pages:
        regions = layout.region_of[page.keys >> HASH_BITS]
        known = np.flatnonzero(regions >= 0)  # a slot may have been added since the scan began
        if len(known) < len(regions):
            page = page.take(known)
            regions = regions[known]
        is_alive = ~ttl.expired(layout, page, now)
        is_row = page.sizes > STAMP
        counted = {ROWS: is_alive & is_row, WAITING: is_alive & (page.sizes == STAMP), EXPIRED: ~is_alive & is_row}
        for column, which in counted.items():
            live[:, column] += np.bincount(regions[which], minlength=len(live))
    return live
