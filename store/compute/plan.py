"""What one call reads and computes in one shard: each scheme's share, put together. It does no I/O."""

import copy
from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Int64Array, joined, padded
from ...common.errors import InputError
from ..modes.base import Ids, Scheme, Step
from ..modes.router import Group
from ..rows.counts import Tally, add_counts, read_counts
from ..rows.layout import Layout
from ..rows.stored import StoredRows
from ..rows.vectors import all_finite
from ..shard.metadata import COUNTED, Ledger
from ..table.deduplicate import Deduplicated, deduplicate, deduplicate_coded
from ..table.records import NO_KEYS, Records


class _Leg(NamedTuple):
    """`fids` and `keys` are the merged ones of a group and of one of its schemes. `ids` are the former with codes."""

    group: Group
    scheme: Scheme
    ids: Ids
    fids: Deduplicated
    keys: Deduplicated
    span: slice  # of the plan's keys

    def located(self, view: StoredRows, offsets: Int64Array) -> tuple[StoredRows, Int64Array]:
        """Return them for the keys as the scheme gave them."""
        which = self.span if self.keys is self.fids else self.span.start + self.keys.inverse
        return view.part(which), offsets[which]


def _keys(legs: Sequence[_Leg]) -> Int64Array:
    return joined([leg.keys.keys for leg in legs]) if legs else NO_KEYS


class Plan:
    """Each of its `keys` comes once. So does each FID that a scheme gets, unless it came with several codes.

    In a coded mode, what the first scheme remembers decides the rows of the others. So a plan that has `coded_keys`
    lacks those others until it is `completed`.
    """

    def __init__(self, layout: Layout, groups: Sequence[Group], count: int) -> None:
        self._layout, self._count, self._legs = layout, count, list[_Leg]()
        for group in sorted(groups, key=lambda group: not group.mode.coded):
            fids, codes = deduplicate_coded(group.ids.fids, group.ids.codes if group.mode.coded else None)
            self._add(group, group.schemes[: 1 if group.mode.coded else None], Ids(fids.keys, codes), fids)
        self.keys = _keys(self._legs)
        self.coded_keys = _keys([leg for leg in self._legs if leg.group.mode.coded])

    def _add(self, group: Group, schemes: Sequence[Scheme], ids: Ids, fids: Deduplicated) -> None:
        for scheme in schemes:
            keys = deduplicate(scheme.keys(ids)) if group.mode.budgeted else fids
            start = self._legs[-1].span.stop if self._legs else 0
            self._legs.append(_Leg(group, scheme, ids, fids, keys, slice(start, start + len(keys.keys))))

    def completed(self, view: StoredRows, offsets: Int64Array) -> "Plan":
        """Return the whole plan, given a view of `coded_keys`."""
        whole = copy.copy(self)
        whole._legs = self._legs.copy()
        for at, leg in enumerate(self._legs):
            if leg.group.mode.coded:
                ids = Ids(leg.ids.fids, leg.scheme.remembered_codes(leg.ids, *leg.located(view, offsets)))
                whole._legs[at] = leg._replace(ids=ids)
                whole._add(leg.group, leg.group.schemes[1:], ids, leg.fids)
        whole.keys = _keys(whole._legs)
        return whole

    def vectors(self, view: StoredRows, offsets: Int64Array, dim: int) -> Float32Array:
        found = [leg.scheme.read(self._layout, leg.ids, *leg.located(view, offsets))[:, :dim] for leg in self._legs]
        return self._gathered(self._legs, found, dim)

    def counts(self, view: StoredRows, offsets: Int64Array, ledger: Ledger) -> Float32Array:
        legs, lives = [leg for leg in self._legs if not leg.group.mode.budgeted], len(self._layout.decay_rates)
        found = [read_counts(self._layout, *leg.located(view, offsets), ledger).reshape(-1, 2 * lives) for leg in legs]
        return self._gathered(legs, found, 2 * lives).reshape(-1, 2, lives)

    def _gathered(self, legs: list[_Leg], found: list[Float32Array], width: int) -> Float32Array:
        """Return a row for each FID of the call: the sum of what its legs found."""
        if legs and len(legs[0].fids.inverse) == self._count:  # all are of one pool
            return legs[0].fids.gather(reduce(iadd, found))
        gathered = np.zeros((self._count, width), np.float32)
        for leg, own in zip(legs, found, strict=True):
            gathered[leg.group.indices] += leg.fids.gather(own)
        return gathered

    def summed(self, gradients: Float32Array) -> list[Float32Array]:
        """Return the gradients as `step` takes them."""
        sums = [leg.fids.sum(gradients[leg.group.indices]) for leg in self._legs]
        if not all(all_finite(each.reshape(-1)) for each in sums):
            raise InputError("The gradients hold NaN or infinity, or their sum overflows. Nothing was changed.")
        return [padded(each, self._layout.width) for each in sums]

    def step(
        self, view: StoredRows, sums: list[Float32Array], tally: Tally | None, ledger: Ledger
    ) -> tuple[Records, Ledger]:
        layout, parts = self._layout, []
        if tally is not None:
            ledger = ledger.plus(COUNTED, layout.region_of[tally.slot_ids], tally.moves)
        for (group, scheme, ids, fids, keys, span), own in zip(self._legs, sums, strict=True):
            parts.append(scheme.step(layout, Step(ids, own, fids.occurrences, keys, view.part(span), ledger.updates)))
            if tally is not None and not group.mode.budgeted:
                add_counts(layout, parts[-1], fids.sum(tally.added[group.indices]), ledger)
        return Records.join(parts)._replace(keys=self.keys), ledger._replace(updates=ledger.updates + 1)

    def erase(self, view: StoredRows) -> tuple[Records, int]:
        done = [leg.scheme.erase(self._layout, leg.ids, leg.keys, view.part(leg.span)) for leg in self._legs]
        return Records.join([records for records, _ in done]), sum(count for _, count in done)
