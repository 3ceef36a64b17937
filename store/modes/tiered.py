"""A FID has a full embedding row while it is frequent, a narrow one while it is rare, and otherwise none.

Most of what a rare ID can teach is one number: how often it is clicked. So in the same bytes, many narrow rows keep
more than a few wide ones. The rows are entries of fixed-size pages, which the package `pages` explains.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.errors import SpecError
from ..rows.layout import Layout, stored_bytes
from ..rows.stored import StoredRows
from ..rows.vectors import all_finite, overflow_error
from ..table.deduplicate import Deduplicated, deduplicate
from ..table.probing import SIZE_MASK, sizes_of
from ..table.records import Records
from ..types import State
from .base import CodedFids, Mode, Pool, Scheme, Step
from .pages.admission import admit
from .pages.entries import CODE_HALFWORDS, PageShape
from .pages.lookup import page_keys, read_entries, read_vectors
from .pages.update import copy_pages, erase_fids, pack_entries, unpack_entries

_MOST_PAGES = 2**32  # 32 bits of a FID's hash pick its page


class Tiered(Mode):
    """Each page has `hot` wide entries, and `cold` narrow entries of `narrow_dim` weights."""

    erasable: ClassVar[bool] = True

    hot: Annotated[int, Field(ge=1, le=16)] = 2
    cold: Annotated[int, Field(ge=1, le=128)] = 32
    narrow_dim: Annotated[int, Field(ge=1)] = 1

    def page_shape(self, pool: Pool) -> PageShape:
        dim = pool.setting("dim")
        narrow_dim = min(self.narrow_dim, dim)
        shape = PageShape(
            wide_entries=self.hot,
            narrow_entries=self.cold,
            dim=dim,
            narrow_dim=narrow_dim,
            state_size=pool.optimizer.state_size(dim),
            narrow_state_size=pool.optimizer.state_size(narrow_dim),
            float_halfwords=2 if pool.setting("dtype") == "float32" else 1,
            code_halfwords=CODE_HALFWORDS if self.coded else 0,
            seed=pool.spec.seed,
        )
        if shape.words > SIZE_MASK:
            raise SpecError(f"slots.{pool.slots[0]}: its pages would be too large. Lower its dim, hot or cold.")
        return shape

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        shape = self.page_shape(pool)
        pool.require_bytes(stored_bytes(shape.words))
        return [Pages(pool, shape, pool.budget)]


class Pages(Scheme):
    """As many pages as fit in `budget` bytes. Each FID reads one of them."""

    def __init__(self, pool: Pool, shape: PageShape, budget: int) -> None:
        self.shape = shape
        self._pages = min(budget // stored_bytes(shape.words), _MOST_PAGES)
        # In mode `semantic` a FID's page and its prefix rows must be in one shard, so the pages cannot be spread.
        self.regions = [pool.region(shape.dim, page_size=shape.words, spread=shape.code_halfwords == 0)]

    def keys(self, ids: CodedFids) -> Int64Array:
        return page_keys(ids.fids, self._pages, self.regions[0].key())

    def read(self, layout: Layout, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Float32Array:
        return read_vectors(self.shape, ids.fids, offsets, stored.arena, layout.init_scale, layout.width)

    def remembered_codes(self, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Int64Array:
        _, codes = read_entries(self.shape, ids.fids, offsets, stored.arena)
        return codes if ids.codes is None else np.where(codes != 0, codes, ids.codes)

    def step(self, layout: Layout, step: Step) -> Records:
        pages, page_offsets = self._copy(layout, step.stored)
        addresses = self._admit(layout, step, pages, page_offsets[step.distinct.inverse])

        # FIDs with the same tag share a narrow entry, which must take one step with the sum of their gradients.
        entries = deduplicate(addresses)
        gradients = entries.sum(step.gradients)
        floats, offsets, dims = unpack_entries(self.shape, pages.words, entries.keys, gradients)
        layout.optimizer.step(floats, offsets, dims, gradients)
        if not all_finite(floats):
            raise overflow_error()
        if not pack_entries(self.shape, pages.words, entries.keys, floats, offsets, step.rounding_seed):
            raise overflow_error()
        return pages

    def _admit(self, layout: Layout, step: Step, pages: Records, offsets: Int64Array) -> Int64Array:
        """Run the admission policy. `offsets` and the entry addresses returned are for each of `step.ids`."""
        fids = deduplicate(step.ids.fids)  # in mode `semantic`, a FID comes once for each of its codes
        fid_offsets = np.empty_like(fids.keys)
        fid_offsets[fids.inverse] = offsets
        occurrences = np.bincount(fids.inverse, step.occurrences).astype(np.int64)
        codes = np.zeros_like(fids.keys)
        if step.ids.codes is not None:
            with_code = np.flatnonzero(step.ids.codes)[::-1]  # reversed, so that a FID's first code is written last
            codes[fids.inverse[with_code]] = step.ids.codes[with_code]

        initial_state = layout.optimizer.initial_state
        addresses = admit(
            self.shape, pages.words, fid_offsets, fids.keys, codes, occurrences, layout.init_scale, initial_state
        )
        return addresses[fids.inverse]

    def state(self, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> State:
        entries, _ = read_entries(self.shape, ids.fids, offsets, stored.arena)
        if entries[0] < 0:
            return "unseen"
        return "trained" if entries[0] < self.shape.wide_entries else "narrow"

    def erase(self, layout: Layout, ids: CodedFids, distinct: Deduplicated, stored: StoredRows) -> tuple[Records, int]:
        pages, page_offsets = self._copy(layout, stored)
        erased = erase_fids(self.shape, pages.words, page_offsets[distinct.inverse], ids.fids)
        existing = np.flatnonzero(sizes_of(stored.refs))  # an erase must not create pages
        return pages.take(existing), erased

    def _copy(self, layout: Layout, stored: StoredRows) -> tuple[Records, Int64Array]:
        """Return copies of the stored pages, and the offset of each in their words. A missing page starts empty."""
        pages = Records.blank(stored.keys, np.full(len(stored.keys), self.shape.words))
        old_offsets, _ = stored.locate(layout)
        return pages, copy_pages(pages.starts, pages.words, old_offsets, stored.arena, stored.now)
