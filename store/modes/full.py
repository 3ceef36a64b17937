"""The collisionless table: each FID has an embedding row of its own, whose key is the FID."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ...common.arrays import Float32Array, Int64Array
from ...featurizer import Spec
from ..rows import vectors
from ..rows.layout import Layout, Region
from ..rows.stored import StoredRows
from ..table.deduplicate import Deduplicated
from ..table.probing import sizes_of
from ..table.records import Records
from ..types import State
from .base import CodedFids, Mode, Pool, Scheme, Step


class Full(Mode):
    budgeted: ClassVar[bool] = False
    erasable: ClassVar[bool] = True

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        return [PrivateRows(pool)]


class PrivateRows(Scheme):
    """Each slot is a region of its own, so the slots may differ in every setting."""

    def __init__(self, pool: Pool) -> None:
        self.regions = [_region(pool.spec, slot) for slot in pool.slots]

    def keys(self, ids: CodedFids) -> Int64Array:
        return ids.fids

    def read(self, layout: Layout, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Float32Array:
        return vectors.read(layout, stored, offsets, layout.width, layout.init_scale)

    def step(self, layout: Layout, step: Step) -> Records:
        return vectors.step(
            layout, step.stored, step.gradients, step.occurrences, layout.init_scale, step.rounding_seed
        )

    def state(self, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> State:
        return "trained" if offsets[0] >= 0 else "unseen"

    def erase(self, layout: Layout, ids: CodedFids, distinct: Deduplicated, stored: StoredRows) -> tuple[Records, int]:
        known = np.flatnonzero(sizes_of(stored.refs))
        return Records.absent(stored.keys[known]), len(known)


def _region(spec: Spec, slot: str) -> Region:
    return Region(
        id=spec.setting(slot, "id"),
        slots=(slot,),
        dim=spec.setting(slot, "dim"),
        ttl=0 if spec.slots[slot].retired else spec.setting(slot, "ttl"),
        half=spec.setting(slot, "dtype") == "float16",
        min_count=spec.setting(slot, "min_count"),
        counts=spec.setting(slot, "counts"),
        spread=True,
    )
