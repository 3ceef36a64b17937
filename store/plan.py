"""What one call reads and computes in one shard: each scheme's share, put together. It does no I/O."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ..featurizer.arrays import Float32Array, Int64Array, joined
from .counts import Tally, add_counts, read_counts
from .layout import Layout
from .ledger import COUNTED, Ledger
from .merging import Merged, merge
from .modes.base import Scheme, Step
from .modes.router import Group
from .records import Records
from .view import View


class _Leg(NamedTuple):
    group: Group
    scheme: Scheme
    merged: Merged | None
    span: slice  # of the plan's keys


class Plan:
    """With `distinct`, each key comes once, as a write needs."""

    def __init__(self, layout: Layout, groups: Sequence[Group], *, distinct: bool, first_only: bool = False) -> None:
        self._layout, self._legs, keys, start = layout, [], [np.zeros(0, np.int64)] * (not groups), 0
        for group in groups:
            for scheme in group.schemes[: 1 if first_only else None]:
                own = scheme.keys(group.ids)
                merged = merge(own) if distinct else None
                keys.append(merged.keys if merged else own)
                self._legs.append(_Leg(group, scheme, merged, slice(start, start := start + len(keys[-1]))))
        self.keys: Int64Array = joined(keys)

    def vectors(self, view: View, offsets: Int64Array, count: int) -> Float32Array:
        found = [
            leg.scheme.read(self._layout, leg.group.ids, view.part(leg.span), offsets[leg.span]) for leg in self._legs
        ]
        if found and len(found[0]) == count:  # all FIDs are of one pool
            return reduce(iadd, found)
        vectors = np.zeros((count, self._layout.width), np.float32)
        for leg, own in zip(self._legs, found, strict=True):
            vectors[leg.group.places] += own
        return vectors

    def counts(self, view: View, offsets: Int64Array, ledger: Ledger, count: int) -> Float32Array:
        counts = None
        for leg in self._legs:
            if not leg.group.mode.budgeted:
                own = read_counts(self._layout, view.part(leg.span), offsets[leg.span], ledger)
                if len(own) == count:
                    return own
                counts = np.zeros((count, *own.shape[1:]), np.float32)
                counts[leg.group.places] = own
        return np.zeros((count, 2, len(self._layout.decay_rates)), np.float32) if counts is None else counts

    def remembered(self, view: View, offsets: Int64Array) -> list[Group]:
        """Return the groups with the codes that their records hold."""
        codes = (
            leg.scheme.remembered_codes(leg.group.ids, view.part(leg.span), offsets[leg.span]) for leg in self._legs
        )
        return [
            leg.group._replace(ids=leg.group.ids._replace(codes=own))
            for leg, own in zip(self._legs, codes, strict=True)
        ]

    def step(self, view: View, gradients: Float32Array, tally: Tally | None, ledger: Ledger) -> tuple[Records, Ledger]:
        layout, parts = self._layout, []
        if tally is not None:
            ledger = ledger.plus(COUNTED, layout.region_of[tally.slot_ids], tally.moves)
        for group, scheme, merged, span in self._legs:
            parts.append(
                scheme.step(layout, Step(group.ids, gradients[group.places], merged, view.part(span), ledger.updates))
            )
            if tally is not None and not group.mode.budgeted:
                add_counts(layout, parts[-1], merged.sum(tally.added[group.places]), ledger)
        return Records.join(parts)._replace(keys=self.keys), ledger._replace(updates=ledger.updates + 1)

    def erase(self, view: View) -> tuple[Records, int]:
        done = [
            scheme.erase(self._layout, group.ids, merged, view.part(span)) for group, scheme, merged, span in self._legs
        ]
        return Records.join([records for records, _ in done]), sum(count for _, count in done)
