"""When a record is forgotten.

Every record carries the time at which it was last seen. An embedding row is forgotten once it has been idle for its
region's ttl, and a FID that waits for `min_count` once it has been idle for the waiting ttl. That holds from the very
millisecond, whether or not a sweep has erased the record yet. `is_expired` is the test, for reads, updates and sweeps.

A change of ttl adds two rules, which `layout.TtlChange` explains. All times are in milliseconds.
"""

from typing import Any

import numpy as np

from ...common.arrays import BoolArray, Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.bits import load_int64
from ..table.records import COUNT_BITS, HEADER, STAMP, Records
from .layout import NEVER, TTL, WAITING_TTL, Layout


def expired(layout: Layout, records: Records, now: int) -> BoolArray:
    """Return which records are forgotten at `now`. An absent record is not: it has nothing to forget."""
    return _expired(*records, now, layout.region_of, layout.table_at(now))


def ends_at(layout: Layout, records: Records, now: int) -> Int64Array:
    """Return the first moment at which each record is `expired`, if it is not seen again and the spec stays.

    That is `now` or earlier for a record that is already forgotten, and `NEVER` for one that is absent or has no ttl.
    """
    waiting = records.sizes == STAMP
    ttls = np.where(waiting, layout.column(records.keys, WAITING_TTL), layout.column(records.keys, TTL))
    seen = records.last_seen()
    ends = np.where(ttls < NEVER, seen + ttls, NEVER)

    regions = layout.region_of.take(records.keys >> HASH_BITS)
    for region, change in layout.history.items():
        in_region = regions == region
        ttl = int(layout.table[region, TTL])
        if 0 < ttl < NEVER:
            with_grace = in_region & ~waiting & (seen < change.changed_at)
            ends[with_grace] = np.minimum(seen[with_grace] + change.lag, change.changed_at) + ttl
        forgotten_before_change = in_region & (seen <= np.where(waiting, change.waiting_floor, change.floor))
        ends[forgotten_before_change] = min(change.changed_at, now)

    ends[records.sizes == 0] = NEVER
    return ends


@inlined
def idle_time(words: Int32Array, stamp_at: Any, now: int) -> Any:
    """Return how long ago the record whose stamp is at `words[stamp_at]` was last seen."""
    return now - (load_int64(words, stamp_at) >> COUNT_BITS)


@inlined
def is_expired(regions: Int64Array, region: Any, idle: Any, waiting: bool) -> Any:
    """Return whether a record that has been idle this long is forgotten. `regions` is `Layout.table_at(now)`."""
    return idle >= regions[region, WAITING_TTL if waiting else TTL]


@kernel
def _expired(
    keys: Int64Array, starts: Int64Array, words: Int32Array, now: int, region_of: Int32Array, regions: Int64Array
) -> BoolArray:
    result = np.zeros(len(keys), np.bool_)
    for i in range(len(keys)):
        size = starts[i + 1] - starts[i] - HEADER
        if size > 0:
            idle = idle_time(words, starts[i] + HEADER, now)
            result[i] = is_expired(regions, region_of[keys[i] >> HASH_BITS], idle, size == STAMP)
    return result
