"""The writes that a store's callers ask for: an optimizer step, assigning vectors, and erasing FIDs."""

from collections.abc import Sequence

import numpy as np

from ..common.arrays import Float32Array, Int64Array
from ..common.errors import InputError
from .compute.partition import Partition
from .modes.base import CodedFids
from .rows.counts import count_labels
from .rows.layout import DIM, NEVER, TTL
from .rows.stored import StoredRows
from .rows.vectors import overwrite
from .schema.schema import Schema
from .shard.metadata import LABELLED, Metadata, labelled_so_far
from .shard.planner import Planner
from .shard.write import KeyedWrite, Write
from .table.records import Records
from .types import Update
from .validation import refuse_reread_dates


class OptimizerStep(Write):
    """One update. It goes to `all_shards` if it moves something that each has a copy of, such as the clock."""

    needs_room = True

    def __init__(self, planner: Planner, update: Update, time: int, all_shards: Sequence[int]) -> None:
        super().__init__(all_shards[:1], request_id=update.request_id, time=time, mark=update.mark, fence=update.fence)
        self.shared_size = len(update.fids)
        self._planner = planner
        self._update = update
        self._all_shards = all_shards
        self._new_counts = update.new_counts

    def route(self, schema: Schema, shard_count: int, fresh_since: int) -> tuple[Int64Array, Partition]:
        update = self._update
        self.in_place = None
        ids = CodedFids(update.fids, update.codes)
        pending = slice(None)
        if self.done:
            pending = np.flatnonzero(self.is_pending(schema.router.shards_of_fids(update.fids, shard_count)))
            ids = ids.part(pending)
        self._plan = self._planner.plan(schema, ids, fresh_since)

        if self._new_counts is None:
            self._new_counts = count_labels(schema.layout, update)
        occurrences = None if update.occurrences is None else update.occurrences[pending]
        added_counts = None if self._new_counts is None else self._new_counts.added[pending]
        self._sums = self._plan.sums(update.gradients[pending], occurrences, added_counts)

        if self.time or self.mark or self.fence is not None or self._new_counts:
            self.also_to = self._all_shards
        elif len(update.fids):
            self.also_to = ()
        return self._plan.keys, self._plan.partition

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        before = list(metadata.values())
        before[0].require_imported()
        if schema.layout.shortest_ttl < NEVER:
            refuse_reread_dates(before[0].clock, self.time)
        updates = max(each.updates for each in before)
        labelled = None
        if self._new_counts is not None:
            # The least, since a shard that is ahead may have had this very update from an earlier try.
            labelled = labelled_so_far(before, np.minimum)
            labelled[schema.layout.region_of[self._new_counts.slot_ids]] += self._new_counts.labelled
        if self.may_step_in_place and self._plan.can_step_in_place(self._sums):
            records, self.in_place = self._plan.step_in_place(stored, self._sums, labelled)
        else:
            records = self._plan.step(stored, self._sums, labelled, updates)

        for shard, new in metadata.items():
            if labelled is not None:
                new = new.with_column(LABELLED, labelled)
            metadata[shard] = new._replace(updates=updates + 1) if len(stored.keys) else new
        return records


class Assign(KeyedWrite):
    """Of a FID that comes twice, the last vector stands."""

    needs_room = True

    def __init__(
        self,
        planner: Planner,
        fids: Int64Array,
        vectors: Float32Array,
        request_id: str,
        time: int,
        all_shards: Sequence[int],
    ) -> None:
        self._planner = planner
        self._fids, places_from_end = np.unique(fids[::-1], return_index=True)
        self._vectors = vectors[len(fids) - 1 - places_from_end]
        also_to = all_shards if time or not len(fids) else ()
        super().__init__(self._fids, also_to, request_id=request_id, time=time)

    def route(self, schema: Schema, shard_count: int, fresh_since: int) -> tuple[Int64Array, Partition]:
        for group in self._planner.first_plan(schema, CodedFids(self._fids)).groups:
            if group.mode.budgeted:
                raise schema.router.unsupported_error(group, "assign")
        dims = schema.layout.column(self._fids, DIM)
        width = self._vectors.shape[1]
        if width != schema.spec.width and (dims != width).any():
            raise InputError(f"The vectors should have {dims.max()} numbers each; they have {width}.")
        return super().route(schema, shard_count, fresh_since)

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        if stored.now == 0 and (schema.layout.column(stored.keys, TTL) < NEVER).any():
            raise InputError("No update has set the event clock, so the first would expire these rows. Give a time.")
        return overwrite(schema.layout, stored, self._vectors[self.routed])


class Erase(Write):
    """`known` is how many of the FIDs the store knew when they were first read."""

    needs_fresh_rows = True

    def __init__(self, planner: Planner, fids: Int64Array) -> None:
        super().__init__()
        self._planner = planner
        self._fids = fids
        self.known = 0

    def route(self, schema: Schema, shard_count: int, fresh_since: int) -> tuple[Int64Array, Partition]:
        fids = self._fids
        if self.done:
            fids = fids[self.is_pending(schema.router.shards_of_fids(fids, shard_count))]
        self._plan = self._planner.first_plan(schema, CodedFids(fids))
        for group in self._plan.groups:
            if not group.mode.erasable:
                raise schema.router.unsupported_error(group, "erase")
        return self._plan.keys, self._plan.partition

    def compute(self, schema: Schema, stored: StoredRows, metadata: dict[int, Metadata]) -> Records:
        records, known = self._plan.erase(stored)
        if not self.done:
            self.known = known
        return records
