"""A row of its own for each FID."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ..rows import vectors as rows
from ..rows.layout import Layout, Region
from ..rows.stored import StoredRows
from ..table.deduplicate import Deduplicated
from ..table.probing import sizes_of
from ..table.records import Records
from ..types import State
from .base import Ids, Mode, Pool, Scheme, Step


class Full(Mode):
    budgeted: ClassVar[bool] = False
    erasable: ClassVar[bool] = True

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        return [PrivateRows(pool)]


class PrivateRows(Scheme):
    def __init__(self, pool: Pool) -> None:
        setting = pool.spec.setting
        self.regions = [
            Region(
                id=setting(slot, "id"),
                slots=(slot,),
                ttl=0 if pool.spec.slots[slot].retired else setting(slot, "ttl"),
                spread=True,
                half=setting(slot, "dtype") == "float16",
                **{key: setting(slot, key) for key in ("dim", "min_count", "counts")},
            )
            for slot in pool.slots
        ]

    def keys(self, ids: Ids) -> Int64Array:
        return ids.fids

    def read(self, layout: Layout, ids: Ids, view: StoredRows, offsets: Int64Array) -> Float32Array:
        return rows.read(layout, view, offsets, layout.width, layout.init_scale)

    def step(self, layout: Layout, step: Step) -> Records:
        return rows.step(layout, step.view, step.gradients, step.occurrences, layout.init_scale, step.noise)

    def state(self, ids: Ids, view: StoredRows, offsets: Int64Array) -> State:
        return "trained" if offsets[0] >= 0 else "unseen"

    def erase(self, layout: Layout, ids: Ids, merged: Deduplicated, view: StoredRows) -> tuple[Records, int]:
        known = np.flatnonzero(sizes_of(view.refs))
        return Records.absent(view.keys[known]), len(known)
