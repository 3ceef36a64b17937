"""Routing: which pool's schemes handle a FID, and which shard holds its records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.arrays import BoolArray, Int32Array, Int64Array
from ...common.errors import InputError, UnknownSlot, quote
from ...common.jit import kernel
from ...featurizer import Spec
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.bits import mix
from ..optimizers import Optimizer
from ..rows.layout import REGION_IDS, SHARED
from .base import CodedFids, Mode, Scheme
from .pools import pools_of


class PoolFids(NamedTuple):
    """The FIDs of a call that belong to one pool. `indices` selects them from all FIDs of the call."""

    mode: Mode
    schemes: Sequence[Scheme]
    indices: slice | Int64Array
    ids: CodedFids


class PoolIdentity(NamedTuple):
    """What decides the keys of a slot's FIDs. If any of it changes, the stored rows no longer belong to them."""

    mode: Mode
    budget: int
    first_slot_id: int  # which names the pool's region; 0 in mode `full`, where each slot has its own


class Router:
    """Holds the schemes of every pool of a spec. It never changes once made."""

    def __init__(self, spec: Spec, optimizer: Optimizer) -> None:
        self.slot_names = {slot.id: name for name, slot in spec.slots.items()}
        self.pool_of_slot: dict[str, PoolIdentity] = {}
        self._pools: list[tuple[Mode, Sequence[Scheme]]] = []
        self._pool_of_slot_id = np.full(SHARED, -1, np.int32)  # an index into `_pools`; -1 if unknown or retired
        for mode, pool in pools_of(spec, optimizer):
            live_ids = [spec.setting(slot, "id") for slot in pool.slots if not spec.slots[slot].retired]
            self._pool_of_slot_id[live_ids] = len(self._pools)
            self._pools.append((mode, mode.fit(pool)))
            identity = PoolIdentity(mode, pool.budget, pool.setting("id") if mode.budgeted else 0)
            self.pool_of_slot |= dict.fromkeys(pool.slots, identity)

        self.regions = [region for _, schemes in self._pools for scheme in schemes for region in scheme.regions]
        spread_ids = [region.id for region in self.regions if region.spread]
        self.full_slot_ids = [region_id for region_id in spread_ids if not region_id & SHARED]  # those of mode `full`
        self._is_spread = np.zeros(REGION_IDS, bool)
        self._is_spread[spread_ids] = True

    def route(self, ids: CodedFids) -> list[PoolFids]:
        """Split FIDs by pool, keeping their order. Raise `UnknownSlot` for a FID of an unknown or retired slot."""
        counts, first_unknown = _count_by_pool(ids.fids, self._pool_of_slot_id, len(self._pools))
        if first_unknown >= 0:
            fid = int(ids.fids[first_unknown])
            slot_id = fid >> HASH_BITS
            why = "which is retired" if slot_id in self.slot_names else "and the store's spec has no such slot"
            raise UnknownSlot(f"FID {fid} is of slot id {slot_id}, {why}.")
        if len(self._pools) == 1:
            return [PoolFids(*self._pools[0], slice(None), ids)] if len(ids.fids) else []

        order = _sort_by_pool(ids.fids, self._pool_of_slot_id, counts)
        groups = []
        start = 0
        for (mode, schemes), count in zip(self._pools, counts.tolist(), strict=True):
            if count:
                indices = _as_slice_if_adjacent(order[start : start + count])
                groups.append(PoolFids(mode, schemes, indices, ids.part(indices)))
                start += count
        return groups

    def shards_of_fids(self, fids: Int64Array, shards: int) -> Int64Array:
        """Return each FID's shard. All the records that a FID reads are in that one shard."""
        keys = np.empty_like(fids)
        for group in self.route(CodedFids(fids)):
            scheme = group.schemes[0]
            region = scheme.regions[0]
            keys[group.indices] = scheme.keys(group.ids) if region.spread else region.key()
        return self.shards_of_keys(keys, shards)

    def shards_of_keys(self, keys: Int64Array, shards: int) -> Int64Array:
        """Return the shard of each key's record."""
        return _shards(keys, self._is_spread, shards)

    def unsupported_error(self, group: PoolFids, verb: str) -> InputError:
        """Return the error for a call, such as "erase", that the group's mode does not support."""
        slot = quote(self.slot_names[int(group.ids.fids[0]) >> HASH_BITS])
        return InputError(
            f"In the mode of slot {slot}, a FID has no lasting row of its own to {verb}. Nothing was changed."
        )


def _as_slice_if_adjacent(ascending: Int64Array) -> slice | Int64Array:
    """A slice selects without copying. A `Batch` is in slot order, so a pool's FIDs are often adjacent."""
    first = int(ascending[0])
    stop = first + len(ascending)
    return slice(first, stop) if ascending[-1] == stop - 1 else ascending


@kernel
def _count_by_pool(fids: Int64Array, pool_of_slot_id: Int32Array, pools: int) -> tuple[Int64Array, int]:
    """Return the number of FIDs in each pool, and the index of the first FID that has no pool, or -1.

    With a single pool the count is not needed, and stays 0.
    """
    counts = np.zeros(pools, np.int64)
    for i, fid in enumerate(fids):
        if fid < 0 or pool_of_slot_id[fid >> HASH_BITS] < 0:
            return counts, i
        if pools > 1:
            counts[pool_of_slot_id[fid >> HASH_BITS]] += 1
    return counts, -1


@kernel
def _sort_by_pool(fids: Int64Array, pool_of_slot_id: Int32Array, counts: Int64Array) -> Int64Array:
    """Return the indices that sort the FIDs by pool. It is a stable counting sort."""
    next_free = np.zeros_like(counts)
    for pool in range(1, len(counts)):
        next_free[pool] = next_free[pool - 1] + counts[pool - 1]
    order = np.empty_like(fids)
    for i, fid in enumerate(fids):
        pool = pool_of_slot_id[fid >> HASH_BITS]
        order[next_free[pool]] = i
        next_free[pool] += 1
    return order


@kernel
def _shards(keys: Int64Array, is_spread: BoolArray, shards: int) -> Int64Array:
    result = np.empty_like(keys)
    for i, key in enumerate(keys):
        region_id = key >> HASH_BITS
        # A region that is not spread goes by its slot id, so a pool's pages and prefix rows land in the same shard.
        hashed = mix(key if is_spread[region_id] else region_id & (SHARED - 1))
        # The high bits are used, because the Redis backend groups the keys of a shard by the low bits.
        result[i] = np.int64(hashed >> np.uint64(32)) % shards
    return result
