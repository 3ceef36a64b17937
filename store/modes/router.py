"""Gives each slot a scheme, and sends each FID of a call to its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...featurizer import Spec
from ...featurizer.arrays import Float32Array, Int32Array, Int64Array, joined, kernel
from ...featurizer.errors import InputError, SpecError, quote
from ...featurizer.hashing import HASH_BITS
from ..layout import SHARED
from ..optimizers import Optimizer
from . import MODES
from .base import Mode, Pool, Scheme

DEFAULT_BUDGET = 16_000_000


class Router:
    def __init__(self, spec: Spec, optimizer: Optimizer) -> None:
        self.schemes: list[Scheme] = []
        self._scheme_of = np.full(SHARED, -1, np.int32)
        for mode, pool in _pools(spec, optimizer):
            self._scheme_of[[spec.setting(slot, "id") for slot in pool.slots]] = len(self.schemes)
            self.schemes.append(mode.fit(pool))
        self.regions = [region for scheme in self.schemes for region in scheme.regions]
        self._shared = {
            spec.setting(slot, "id"): slot for region in self.regions if region.id & SHARED for slot in region.slots
        }

    def require_private(self, fids: Int64Array, verb: str) -> None:
        self.route(fids)
        for slot_id in np.intersect1d(fids >> HASH_BITS, list(self._shared)).tolist():
            raise InputError(
                f"The FIDs of slot {quote(self._shared[slot_id])} share their rows, so none can be {verb} alone. "
                "Nothing was changed."
            )

    def route(self, fids: Int64Array) -> "Route":
        counts, stranger = _count(fids, self._scheme_of, len(self.schemes))
        if stranger >= 0:
            fid = int(fids[stranger])
            raise InputError(f"FID {fid} is of slot id {fid >> HASH_BITS}, and the store's spec has no such slot.")
        if len(self.schemes) == 1 or not len(fids):
            return Route(fids, [(self.schemes[0], slice(None))])
        places = np.split(_order(fids, self._scheme_of, counts), np.cumsum(counts)[:-1])
        return Route(fids, [(scheme, own) for scheme, own in zip(self.schemes, places, strict=True) if len(own)])


class Route:
    """The rows that some FIDs read. `legs` pairs each scheme with the positions of its FIDs."""

    def __init__(self, fids: Int64Array, legs: list[tuple[Scheme, Any]]) -> None:
        self._count, self._legs, keys, start = len(fids), [], [], 0
        for scheme, places in legs:
            keys.append(scheme.keys(fids[places]))
            self._legs.append((scheme, places, slice(start, start := start + len(keys[-1]))))
        self.keys: Int64Array = joined(keys)

    def vectors(self, rows: Float32Array) -> Float32Array:
        if len(self._legs) == 1:
            return self._legs[0][0].vectors(rows)
        vectors = np.empty((self._count, rows.shape[1]), np.float32)
        for scheme, places, own in self._legs:
            vectors[places] = scheme.vectors(rows[own])
        return vectors

    def spread(self, per_fid: Any) -> Any:
        """Repeat one value per FID for each of its keys."""
        return joined([np.repeat(per_fid[places], scheme.parts) for scheme, places, _ in self._legs])

    def first(self, per_key: Any) -> Any:
        """Return, for each FID, the value of its first key."""
        if len(self._legs) == 1:
            return np.ascontiguousarray(per_key[:: self._legs[0][0].parts])
        per_fid = np.empty((self._count, *per_key.shape[1:]), per_key.dtype)
        for scheme, places, own in self._legs:
            per_fid[places] = per_key[own][:: scheme.parts]
        return per_fid

    def gradients(self, gradients: Float32Array, read: Callable[[slice], Float32Array]) -> Float32Array:
        """Return one gradient per key. `read` returns the rows of a slice of the keys."""
        return joined(
            [scheme.gradients(gradients[places], lambda own=own: read(own)) for scheme, places, own in self._legs]
        )


def _pools(spec: Spec, optimizer: Optimizer) -> Iterator[tuple[Mode, Pool]]:
    """Slots without a budget of their own share the spec's: in one pool if their rows are alike, else by head count."""
    private: dict[Mode, list[str]] = defaultdict(list)
    common: dict[tuple[Mode, int, float], list[str]] = defaultdict(list)
    for name in (feature.name for feature in spec.features if spec.slots[feature.name].id):
        slot = spec.slots[name]
        mode = spec.setting(name, "mode").build(MODES, f"slots.{name}.mode" if slot.mode else "mode")
        if not mode.budgeted:
            if slot.budget is not None:
                raise SpecError(f'slots.{name}.budget: mode "full" keeps a row per FID. Choose another mode, or a ttl.')
            private[mode].append(name)
        elif (slot.min_count or 1) > 1 or slot.counts:
            key = "counts" if slot.counts else "min_count"
            raise SpecError(f"slots.{name}.{key}: shared rows belong to no one FID, so they cannot count it.")
        elif slot.budget is not None:
            yield mode, Pool(spec, optimizer, (name,), slot.budget, f"slots.{name}.budget")
        else:
            common[mode, spec.setting(name, "dim"), spec.setting(name, "ttl")].append(name)
    if spec.budget is not None and not common:
        raise SpecError('budget: no slot uses it. Mode "full" keeps a row per FID; choose another mode, or a ttl.')
    for mode, names in private.items():
        yield mode, Pool(spec, optimizer, tuple(names), 0, "")
    budget, sharers = DEFAULT_BUDGET if spec.budget is None else spec.budget, sum(map(len, common.values()))
    for (mode, *_), names in common.items():
        yield mode, Pool(spec, optimizer, tuple(names), budget * len(names) // sharers, "budget")


@kernel
def _count(fids: Int64Array, scheme_of: Int32Array, schemes: int) -> tuple[Int64Array, int]:
    """Return the FIDs per scheme, and the position of the first FID that has none, or -1."""
    counts = np.zeros(schemes, np.int64)
    for i, fid in enumerate(fids):
        if fid < 0 or scheme_of[fid >> HASH_BITS] < 0:
            return counts, i
        if schemes > 1:
            counts[scheme_of[fid >> HASH_BITS]] += 1
    return counts, -1


@kernel
def _order(fids: Int64Array, scheme_of: Int32Array, counts: Int64Array) -> Int64Array:
    order, ends = np.empty_like(fids), np.zeros_like(counts)
    for scheme in range(1, len(counts)):
        ends[scheme] = ends[scheme - 1] + counts[scheme - 1]
    for i, fid in enumerate(fids):
        scheme = scheme_of[fid >> HASH_BITS]
        order[ends[scheme]] = i
        ends[scheme] += 1
    return order
