"""Partitioning keys and records by shard."""

from itertools import pairwise

import numpy as np

from ...common.arrays import Int64Array
from ...common.jit import kernel
from ..modes.router import Router
from ..table.records import Records


class Partition:
    """Which of some keys lie in which shard. `shards` lists those that have any, in order."""

    def __init__(self, router: Router, keys: Int64Array, shard_count: int) -> None:
        self._order: Int64Array | None = None
        self._bounds = [0, len(keys)]
        self.shards = [0] if len(keys) else []
        if shard_count > 1 and len(keys):
            order, sizes = sort_by_owner(router.shards_of_keys(keys, shard_count), shard_count)
            used = np.flatnonzero(sizes)
            self.shards = used.tolist()
            if len(used) > 1:
                self._order = order
                self._bounds = [0, *np.cumsum(sizes[used]).tolist()]

    def split_keys(self, values: Int64Array) -> dict[int, Int64Array]:
        """Split the keys, or an array with one value for each."""
        if self._order is None:
            return dict.fromkeys(self.shards, values)
        values = values[self._order]
        bounds = pairwise(self._bounds)
        return {shard: values[start:stop] for shard, (start, stop) in zip(self.shards, bounds, strict=True)}

    def split_records(self, records: Records) -> dict[int, Records]:
        if self._order is None:
            return dict.fromkeys(self.shards, records)
        keys, starts, words = records.take(self._order)
        pieces = {}
        for shard, (start, stop) in zip(self.shards, pairwise(self._bounds), strict=True):
            own_starts = starts[start : stop + 1]
            first_word = own_starts[0]
            pieces[shard] = Records(keys[start:stop], own_starts - first_word, words[first_word : own_starts[-1]])
        return pieces


@kernel
def sort_by_owner(owners: Int64Array, owner_count: int) -> tuple[Int64Array, Int64Array]:
    """Return the stable order that sorts items by their shard or rank, and how many items each of those has."""
    sizes = np.zeros(owner_count, np.int64)
    for owner in owners:
        sizes[owner] += 1
    next_places = np.zeros(owner_count, np.int64)
    for owner in range(1, owner_count):
        next_places[owner] = next_places[owner - 1] + sizes[owner - 1]
    order = np.empty_like(owners)
    for i, owner in enumerate(owners):
        order[next_places[owner]] = i
        next_places[owner] += 1
    return order, sizes
