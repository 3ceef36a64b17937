"""A private row for a FID while it is hot, a narrow one while it is warm, and none while it is cold.

Most of what a rare ID can teach is one number, how much it is clicked. So many narrow rows keep more than a few wide
ones would, and unlike a hash table they never give an ID what another has learned.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.errors import SpecError
from ..rows import vectors as rows
from ..rows.layout import Layout, stored_bytes
from ..rows.stored import StoredRows
from ..table.deduplicate import Deduplicated, deduplicate
from ..table.probing import SIZE_MASK, sizes_of
from ..table.records import Records
from ..types import State
from . import pages
from .base import Ids, Mode, Pool, Scheme, Step


class Tiered(Mode):
    """Each page has `hot` private rows and `cold` narrow ones, of `narrow_dim` weights."""

    erasable: ClassVar[bool] = True

    hot: Annotated[int, Field(ge=1, le=16)] = 2
    cold: Annotated[int, Field(ge=1, le=128)] = 32
    narrow_dim: Annotated[int, Field(ge=1)] = 1

    def shape(self, pool: Pool) -> pages.Shape:
        dims = pool.setting("dim"), min(self.narrow_dim, pool.setting("dim"))
        cost = 2 if pool.setting("dtype") == "float32" else 1
        states = pool.optimizer.state_size(dims[0]), pool.optimizer.state_size(dims[1])
        shape = pages.Shape(self.hot, self.cold, *dims, *states, cost, 2 * self.coded, pool.spec.seed)
        if shape.words > SIZE_MASK:
            raise SpecError(f"slots.{pool.slots[0]}: its pages would be too large. Lower its dim, hot or cold.")
        return shape

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        pool.require(stored_bytes(self.shape(pool).words))
        return [Pages(pool, self.shape(pool), pool.budget)]


class Pages(Scheme):
    def __init__(self, pool: Pool, shape: pages.Shape, budget: int) -> None:
        self.shape, self._pages = shape, min(budget // stored_bytes(shape.words), 2**32)
        self.regions = [pool.region(shape.dim, page_size=shape.words, spread=not shape.code_cells)]

    def keys(self, ids: Ids) -> Int64Array:
        return pages.page_numbers(ids.fids, self._pages, self.regions[0].key())

    def read(self, layout: Layout, ids: Ids, view: StoredRows, offsets: Int64Array) -> Float32Array:
        return pages.read(self.shape, ids.fids, offsets, view.arena, layout.init_scale, layout.width)

    def remembered_codes(self, ids: Ids, view: StoredRows, offsets: Int64Array) -> Int64Array:
        codes = pages.read_entries(self.shape, ids.fids, offsets, view.arena)[1]
        return codes if ids.codes is None else np.where(codes, codes, ids.codes)

    def step(self, layout: Layout, step: Step) -> Records:
        (records, firsts), fids = self._copies(layout, step.view), deduplicate(step.ids.fids)
        own_firsts, codes = np.empty_like(fids.keys), np.zeros_like(fids.keys)
        own_firsts[fids.inverse] = firsts[step.merged.inverse]
        if step.ids.codes is not None:
            given = np.flatnonzero(step.ids.codes)[::-1]  # so that a FID's first code stands
            codes[fids.inverse[given]] = step.ids.codes[given]
        fresh = layout.init_scale, layout.optimizer.initial_state
        hits = np.bincount(fids.inverse, step.occurrences).astype(np.int64)
        # FIDs with one tag have one entry, so their gradients are merged once more.
        entries = deduplicate(pages.admit(self.shape, records.words, own_firsts, fids.keys, codes, hits, *fresh))
        gradients = entries._replace(inverse=entries.inverse[fids.inverse]).sum(step.gradients)
        floats, starts, dims = pages.unpack(self.shape, records.words, entries.keys, gradients)
        layout.optimizer.step(floats, starts, dims, gradients)
        if not (
            rows.all_finite(floats) and pages.pack(self.shape, records.words, entries.keys, floats, starts, step.noise)
        ):
            raise rows.overflow()
        return records

    def state(self, ids: Ids, view: StoredRows, offsets: Int64Array) -> State:
        (entry,) = pages.read_entries(self.shape, ids.fids, offsets, view.arena)[0]
        return "unseen" if entry < 0 else "trained" if entry < self.shape.ways else "narrow"

    def erase(self, layout: Layout, ids: Ids, merged: Deduplicated, view: StoredRows) -> tuple[Records, int]:
        records, firsts = self._copies(layout, view)
        erased = pages.erase(self.shape, records.words, firsts[merged.inverse], ids.fids)
        return records.take(np.flatnonzero(sizes_of(view.refs))), erased

    def _copies(self, layout: Layout, view: StoredRows) -> tuple[Records, Int64Array]:
        records = Records.blank(view.keys, np.full(len(view.keys), self.shape.words))
        return records, pages.copy_pages(records.starts, records.words, view.locate(layout)[0], view.arena, view.now)
