"""A plan: which records a call's FIDs read, and how those give its vectors and its new records.

The router groups the FIDs by pool. A pool's mode has one or two schemes, whose vectors add up. The plan has a part for
each scheme, and lays the parts' distinct keys end to end:

    FIDs of the call -> groups -> deduplicated FIDs -> each scheme's keys, deduplicated -> plan.keys

Under mode `semantic`, the codes that the first scheme's pages remember decide the keys of the second. So a plan that
has `coded_keys` lacks those parts until it is `completed`.
"""

import copy
from collections.abc import Sequence
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Int64Array, joined, padded
from ...common.errors import InputError
from ..modes.base import CodedFids, Scheme, Step
from ..modes.router import PoolFids
from ..rows import vectors
from ..rows.counts import add_counts, read_counts
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.deduplicate import Deduplicated, deduplicate, deduplicate_coded
from ..table.records import NO_KEYS, NO_RECORDS, Records
from .in_place import InPlaceStep
from .partition import Partition

FEWEST_IN_PLACE = 1000  # keys; for fewer, copying their records costs less than taking two paths


class _Part(NamedTuple):
    """One scheme's share of a call. `fids` and `keys` are deduplicated, and `ids` are those FIDs with their codes."""

    group: PoolFids
    scheme: Scheme
    ids: CodedFids
    fids: Deduplicated
    keys: Deduplicated
    span: slice  # of the plan's keys

    def select(self, stored: StoredRows, offsets: Int64Array) -> tuple[StoredRows, Int64Array]:
        """Return those of the plan's rows and offsets that the scheme reads, in the order in which it gave the keys."""
        which = self.span if self.keys is self.fids else self.span.start + self.keys.inverse
        return stored.part(which), offsets[which]


class Sums(NamedTuple):
    """An update's gradients, occurrences and new counts for one part's deduplicated FIDs."""

    gradients: Float32Array
    occurrences: Int64Array
    counts: Float32Array | None


class Plan:
    """It depends on the schema and the FIDs alone, so an update can reuse its lookup's."""

    def __init__(self, schema: Schema, ids: CodedFids, shard_count: int) -> None:
        self.schema = schema
        self.groups = schema.router.route(ids)
        self._layout = schema.layout
        self._fid_count = len(ids.fids)
        self._shard_count = shard_count
        self._parts: list[_Part] = []
        for group in sorted(self.groups, key=lambda group: not group.mode.coded):
            if group.mode.coded:
                fids, codes = deduplicate_coded(group.ids.fids, group.ids.codes)
                self._add_parts(group, group.schemes[:1], CodedFids(fids.keys, codes), fids)
            else:
                fids = deduplicate(group.ids.fids)
                self._add_parts(group, group.schemes, CodedFids(fids.keys), fids)
        self.keys = _keys_of(self._parts)
        self.coded_keys = _keys_of([part for part in self._parts if part.group.mode.coded])

    def _add_parts(self, group: PoolFids, schemes: Sequence[Scheme], ids: CodedFids, fids: Deduplicated) -> None:
        for scheme in schemes:
            keys = deduplicate(scheme.keys(ids)) if group.mode.budgeted else fids
            start = self._parts[-1].span.stop if self._parts else 0
            self._parts.append(_Part(group, scheme, ids, fids, keys, slice(start, start + len(keys.keys))))

    @cached_property
    def partition(self) -> Partition:
        return Partition(self.schema.router, self.keys, self._shard_count)

    def completed(self, stored: StoredRows) -> "Plan":
        """Return the whole plan, given the records of `coded_keys`."""
        offsets, _ = stored.locate(self._layout)
        whole = copy.copy(self)
        whole._parts = self._parts.copy()
        for index, part in enumerate(self._parts):
            if part.group.mode.coded:
                ids = CodedFids(part.ids.fids, part.scheme.remembered_codes(part.ids, *part.select(stored, offsets)))
                whole._parts[index] = part._replace(ids=ids)
                whole._add_parts(part.group, part.group.schemes[1:], ids, part.fids)
        whole.keys = _keys_of(whole._parts)
        whole.partition = Partition(self.schema.router, whole.keys, self._shard_count)
        return whole

    def vectors(self, stored: StoredRows, offsets: Int64Array, dim: int) -> Float32Array:
        """Return (FIDs of the call, dim). `offsets` are those that `stored.locate` gives."""
        found = [part.scheme.read(self._layout, part.ids, *part.select(stored, offsets)) for part in self._parts]
        return self._gather(self._parts, [each[:, :dim] for each in found], dim)

    def counts(self, stored: StoredRows, offsets: Int64Array, labelled: Int64Array) -> Float32Array:
        """Return (FIDs of the call, *count shape), decayed to when each region had seen `labelled` FIDs."""
        parts = [part for part in self._parts if not part.group.mode.budgeted]
        found = [read_counts(self._layout, *part.select(stored, offsets), labelled) for part in parts]
        return self._gather(parts, found, self._layout.count_floats).reshape(-1, *self._layout.count_shape)

    def _gather(self, parts: list[_Part], found: list[Float32Array], width: int) -> Float32Array:
        """Return a row for each FID of the call: the sum of what its parts found."""
        if parts and len(parts[0].fids.inverse) == self._fid_count:  # all are of one pool
            return parts[0].fids.gather(reduce(iadd, found))
        gathered = np.zeros((self._fid_count, width), np.float32)
        for part, rows in zip(parts, found, strict=True):
            gathered[part.group.indices] += part.fids.gather(rows)
        return gathered

    def sums(self, gradients: Float32Array, occurrences: Int64Array | None, counts: Float32Array | None) -> list[Sums]:
        """Add up what the call gives for each of its FIDs. Without `occurrences`, each stands for one."""
        sums = []
        for part in self._parts:
            indices = part.group.indices
            own_gradients = part.fids.sum(gradients[indices])
            if not vectors.all_finite(own_gradients.reshape(-1)):
                raise InputError("The gradients hold NaN or infinity, or their sum overflows. Nothing was changed.")
            own_occurrences = part.fids.occurrences
            if occurrences is not None:
                own_occurrences = np.bincount(part.fids.inverse, occurrences[indices]).astype(np.int64)
            own_counts = None if counts is None or part.group.mode.budgeted else part.fids.sum(counts[indices])
            sums.append(Sums(padded(own_gradients, self._layout.width), own_occurrences, own_counts))
        return sums

    def step(self, stored: StoredRows, sums: list[Sums], labelled: Int64Array | None, noise: int) -> Records:
        """Return the records of `keys` after one optimizer step. `noise` seeds the rounding to float16."""
        pieces = []
        for part, own in zip(self._parts, sums, strict=True):
            step = Step(part.ids, own.gradients, own.occurrences, part.keys, stored.part(part.span), noise)
            pieces.append(self._counted(part.scheme.step(self._layout, step), own.counts, labelled))
        return Records.join(pieces)._replace(keys=self.keys)

    def _counted(self, records: Records, counts: Float32Array | None, labelled: Int64Array | None) -> Records:
        if counts is not None and labelled is not None:
            add_counts(self._layout, records.keys, records.weight_offsets(), records.words, counts, labelled)
        return records

    def can_step_in_place(self, sums: list[Sums]) -> bool:
        """Whether the FIDs are many, have float32 rows of their own, and cannot overflow from these gradients."""
        if len(self.keys) < FEWEST_IN_PLACE:
            return False
        if len(self._parts) != 1 or self._parts[0].group.mode.budgeted or self._layout.has_float16:
            return False
        return self._layout.optimizer.cannot_overflow(vectors.squared_norm(sums[0].gradients.reshape(-1)))

    def step_in_place(
        self, stored: StoredRows, sums: list[Sums], labelled: Int64Array | None
    ) -> tuple[Records, InPlaceStep]:
        """Return the new records of the keys that have no live row, and the step that the others have yet to take."""
        layout = self._layout
        ((gradients, occurrences, counts),) = sums
        is_live = stored.locate(layout)[0] >= 0
        staged = np.flatnonzero(~is_live)
        records = NO_RECORDS
        if len(staged):
            records = vectors.step(
                layout, stored.part(staged), gradients.take(staged, 0), occurrences[staged], layout.init_scale, 0
            )
            records = self._counted(records, None if counts is None else counts.take(staged, 0), labelled)
        return records, InPlaceStep(layout, self.keys, is_live, staged, stored.now, gradients, counts, labelled)

    def erase(self, stored: StoredRows) -> tuple[Records, int]:
        """Return the records that change when the FIDs are forgotten, and how many of the FIDs were known."""
        done = [part.scheme.erase(self._layout, part.ids, part.keys, stored.part(part.span)) for part in self._parts]
        return Records.join([records for records, _ in done]), sum(count for _, count in done)


def _keys_of(parts: Sequence[_Part]) -> Int64Array:
    return joined([part.keys.keys for part in parts]) if parts else NO_KEYS
