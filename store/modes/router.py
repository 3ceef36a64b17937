"""Gives each slot its mode's schemes, and sends each FID of a call to its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import BoolArray, Int32Array, Int64Array
from ...common.errors import InputError, SpecError, UnknownSlot, quote
from ...common.jit import kernel
from ...featurizer import Spec
from ...featurizer.fids.hashing import HASH_BITS
from ..jit.bits import mix
from ..optimizers import Optimizer
from ..rows.layout import SHARED
from . import MODES
from .base import Ids, Mode, Pool, Scheme

DEFAULT_BUDGET = 16_000_000


class Group(NamedTuple):
    """The FIDs of one pool, and their `places` among those of the call."""

    mode: Mode
    schemes: Sequence[Scheme]
    indices: Any
    ids: Ids


class Router:
    def __init__(self, spec: Spec, optimizer: Optimizer) -> None:
        self._pools: list[tuple[Mode, Sequence[Scheme]]] = []
        self._pool_of = np.full(SHARED, -1, np.int32)
        self.pool_of_slot: dict[str, tuple[Mode, int, int]] = {}
        for mode, pool in _pools(spec, optimizer):
            live = [spec.setting(slot, "id") for slot in pool.slots if not spec.slots[slot].retired]
            self._pool_of[live] = len(self._pools)
            self._pools.append((mode, mode.fit(pool)))
            self.pool_of_slot |= dict.fromkeys(pool.slots, (mode, pool.budget, pool.setting("id") * mode.budgeted))
        self.regions = [region for _, schemes in self._pools for scheme in schemes for region in scheme.regions]
        self.names = {slot.id: name for name, slot in spec.slots.items()}
        self.private_ids = [region.id for region in self.regions if region.spread and not region.id & SHARED]
        self._spread = np.zeros(2 * SHARED, bool)
        self._spread[[region.id for region in self.regions if region.spread]] = True

    def shards_of_fids(self, fids: Int64Array, shards: int) -> Int64Array:
        """Return the shard that has all the records of each FID."""
        keys = np.empty_like(fids)
        for group in self.route(Ids(fids)):
            region = group.schemes[0].regions[0]
            keys[group.indices] = group.schemes[0].keys(group.ids) if region.spread else region.key()
        return self.shards_of_keys(keys, shards)

    def shards_of_keys(self, keys: Int64Array, shards: int) -> Int64Array:
        return _homes(keys, self._spread, shards)

    def route(self, ids: Ids) -> list[Group]:
        counts, stranger = _count(ids.fids, self._pool_of, len(self._pools))
        if stranger >= 0:
            fid = int(ids.fids[stranger])
            why = "which is retired" if fid >> HASH_BITS in self.names else "and the store's spec has no such slot"
            raise UnknownSlot(f"FID {fid} is of slot id {fid >> HASH_BITS}, {why}.")
        if len(self._pools) == 1:
            return [Group(*self._pools[0], slice(None), ids)] if len(ids.fids) else []
        order, groups, start = _order(ids.fids, self._pool_of, counts), [], 0
        for pool, count in zip(self._pools, counts.tolist(), strict=True):
            if count:
                places = order[start : (start := start + count)]
                if (first := int(places[0])) + count - 1 == places[-1]:  # as in a batch, which is in slot order
                    places = slice(first, first + count)
                groups.append(Group(*pool, places, ids.part(places)))
        return groups

    def refusal(self, group: Group, verb: str) -> InputError:
        slot = quote(self.names[int(group.ids.fids[0]) >> HASH_BITS])
        return InputError(
            f"In the mode of slot {slot}, a FID has no lasting row of its own to {verb}. Nothing was changed."
        )


def _pools(spec: Spec, optimizer: Optimizer) -> Iterator[tuple[Mode, Pool]]:
    """Slots without a budget of their own share the spec's: in one pool if their rows are alike, else by head count."""
    private: dict[Mode, list[str]] = defaultdict(list)
    common: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for _, name in sorted((slot.id, name) for name, slot in spec.slots.items() if slot.id):
        slot = spec.slots[name]
        mode = spec.setting(name, "mode").build(MODES, f"slots.{name}.mode" if slot.mode else "mode")
        if (slot.companions or slot.content) and not mode.coded:
            raise SpecError(f'slots.{name}: "companions" and "content" are for mode "semantic".')
        if not mode.budgeted:
            if slot.budget is not None:
                raise SpecError(f'slots.{name}.budget: mode "full" keeps a row per FID. Choose another mode, or a ttl.')
            private[mode].append(name)
        elif (slot.min_count or 1) > 1 or slot.counts:
            key = "counts" if slot.counts else "min_count"
            raise SpecError(f'slots.{name}.{key}: only mode "full" has a row for every FID to count in.')
        elif slot.budget is not None:
            yield mode, Pool(spec, optimizer, (name,), slot.budget, f"slots.{name}.budget")
        else:
            common[mode, *(spec.setting(name, key) for key in ("dim", "ttl", "dtype"))].append(name)
    if spec.budget is not None and not common:
        raise SpecError('budget: no slot uses it. Mode "full" keeps a row per FID; choose another mode, or a ttl.')
    for mode, names in private.items():
        yield mode, Pool(spec, optimizer, tuple(names))
    budget, sharers = DEFAULT_BUDGET if spec.budget is None else spec.budget, sum(map(len, common.values()))
    for (mode, *_), names in common.items():
        yield mode, Pool(spec, optimizer, tuple(names), budget * len(names) // sharers, "budget", len(names) / sharers)


@kernel
def _count(fids: Int64Array, pool_of: Int32Array, pools: int) -> tuple[Int64Array, int]:
    """Return the FIDs per pool, and the position of the first FID that has none, or -1."""
    counts = np.zeros(pools, np.int64)
    for i, fid in enumerate(fids):
        if fid < 0 or pool_of[fid >> HASH_BITS] < 0:
            return counts, i
        if pools > 1:
            counts[pool_of[fid >> HASH_BITS]] += 1
    return counts, -1


@kernel
def _order(fids: Int64Array, pool_of: Int32Array, counts: Int64Array) -> Int64Array:
    order, ends = np.empty_like(fids), np.zeros_like(counts)
    for pool in range(1, len(counts)):
        ends[pool] = ends[pool - 1] + counts[pool - 1]
    for i, fid in enumerate(fids):
        pool = pool_of[fid >> HASH_BITS]
        order[ends[pool]] = i
        ends[pool] += 1
    return order


@kernel
def _homes(keys: Int64Array, spread: BoolArray, shards: int) -> Int64Array:
    homes = np.empty_like(keys)
    for i, key in enumerate(keys):
        # Redis's hashes are picked by the low bits of the same mix.
        homes[i] = (
            np.int64(mix(key if spread[key >> HASH_BITS] else key >> HASH_BITS & SHARED - 1) >> np.uint64(32)) % shards
        )
    return homes
