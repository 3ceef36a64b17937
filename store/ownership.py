"""Ownership: each shard is read and written by one rank, and only FIDs, vectors and gradients travel between ranks.

Rank r of n owns the shards whose number leaves r when divided by n. That is for speed alone: an owner has no conflicts
and replays nobody's log. Its appends are still conditional, so other writers stay right.

This module is the store's side of the exchange: what to send to whom, and what an owner makes of it. It moves nothing
itself; `fidstore.ctr.ranks` does that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.arrays import Float32Array, Int64Array
from ..common.errors import InputError
from ..featurizer.fids.hashing import HASH_BITS
from .batches import join_codes
from .compute.partition import sort_by_owner
from .rows.counts import count_labels
from .rows.vectors import all_finite
from .sharded import ShardedStore
from .table.deduplicate import Deduplicated, deduplicate_coded
from .types import NewCounts, Update


class Routing(NamedTuple):
    """A call's FIDs, deduplicated and sorted by owner. `sizes` has the number that go to each rank."""

    distinct: Deduplicated
    codes: Int64Array | None
    sizes: list[int]


class Contribution(NamedTuple):
    """What one rank adds to an update: a row of each array for each distinct FID.

    `counts` are decayed to the end of that rank's batch, which had `labelled[slot id]` labelled FIDs.
    """

    fids: Int64Array
    codes: Int64Array | None
    gradients: Float32Array
    occurrences: Int64Array
    counts: Float32Array | None
    labelled: dict[int, int]


class Ownership:
    """One rank's view of a store. It keeps the last routing, since an update is mostly of the FIDs just looked up."""

    def __init__(self, store: ShardedStore, rank: int, ranks: int) -> None:
        self.shards = range(rank, store.shards, ranks)
        self._store = store
        self._ranks = ranks
        self._last: tuple[list[bytes], Routing] | None = None
        store.maintain_only(self.shards)

    def route(self, fids: Int64Array, codes: Int64Array | None) -> Routing:
        asked = [array.tobytes() for array in (fids, codes) if array is not None]
        if self._last is not None and self._last[0] == asked:
            return self._last[1]
        distinct, codes = deduplicate_coded(fids, codes)
        order, sizes = sort_by_owner(self._store.shards_of(distinct.keys) % self._ranks, self._ranks)
        new_places = np.empty(len(order), np.int32)
        new_places[order] = np.arange(len(order), dtype=np.int32)
        distinct = Deduplicated(distinct.keys[order], new_places.take(distinct.inverse), distinct.occurrences[order])
        routing = Routing(distinct, None if codes is None else codes[order], sizes.tolist())
        self._last = (asked, routing)
        return routing

    def contribution(self, update: Update, routing: Routing) -> Contribution:
        """Add up this rank's gradients and counts for each distinct FID."""
        distinct = routing.distinct
        gradients = distinct.sum(update.gradients)
        if not all_finite(gradients.reshape(-1)):
            raise InputError("The gradients hold NaN or infinity, or their sum overflows. Nothing was changed.")
        counts = None
        labelled = {}
        if new_counts := count_labels(self._store.schema.layout, update):
            counts = distinct.sum(new_counts.added)
            labelled = dict(zip(new_counts.slot_ids.tolist(), new_counts.labelled.tolist(), strict=True))
        return Contribution(distinct.keys, routing.codes, gradients, distinct.occurrences, counts, labelled)

    def own_update(self, contributions: Sequence[Contribution], request_id: str) -> Update:
        """Join what the ranks sent to this one, as if their batches had been one, in the order of the ranks."""
        return Update(
            fids=np.concatenate([each.fids for each in contributions]),
            codes=join_codes([(each.fids, each.codes) for each in contributions]),
            gradients=np.concatenate([each.gradients for each in contributions]),
            request_id=request_id,
            occurrences=np.concatenate([each.occurrences for each in contributions]),
            new_counts=self._join_counts(contributions),
            shards=self.shards,
        )

    def _join_counts(self, contributions: Sequence[Contribution]) -> NewCounts | None:
        """Decay each rank's counts by the labelled FIDs of the ranks after it."""
        if all(each.counts is None for each in contributions):
            return None
        slot_ids = sorted({slot_id for each in contributions for slot_id in each.labelled})
        layout = self._store.schema.layout
        if (layout.region_of[slot_ids] < 0).any():  # another rank has met a new slot first
            self._store.refresh_spec()
            layout = self._store.schema.layout
        rates = np.resize(layout.decay_rates, layout.count_floats)
        later = np.zeros(len(layout.regions), np.int64)
        added = []
        for each in reversed(contributions):
            if each.counts is None:
                added.append(np.zeros((len(each.fids), len(rates)), np.float32))
                continue
            exponents = later[:, None] * rates
            decay = np.where(exponents < 40, np.exp(-exponents), 0).astype(np.float32)  # no denormal floats
            added.append(each.counts * decay.take(layout.region_of.take(each.fids >> HASH_BITS), axis=0))
            later[layout.region_of[list(each.labelled)]] += np.array(list(each.labelled.values()), np.int64)
        return NewCounts(np.concatenate(added[::-1]), np.array(slot_ids, np.int64), later[layout.region_of[slot_ids]])
