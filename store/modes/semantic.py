"""Semantic IDs (after Meta, 2025): mode `tiered`, plus embedding rows that IDs of similar meaning share.

The featurizer gives each ID a semantic code of a few levels, from coarse to fine, such as genre and then year. Each
prefix of the code picks a shared embedding row, and those are added to the ID's own. So a new ID starts from what
similar ones have learned.

An ID's page entry remembers the first code that came with it. The FID then finds its shared rows even when it comes
without a code, as in a user's history.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Int32Array, Int64Array
from ...common.errors import SpecError
from ...common.jit import kernel
from ...featurizer.fids.hashing import HASH_BITS
from ...featurizer.fids.semantic_codes import CODE_BITS, LEVEL_BITS
from ..jit.bits import mix
from ..rows import vectors
from ..rows.layout import Layout, row_size, stored_bytes
from ..rows.stored import StoredRows
from ..table.deduplicate import sum_by_index
from ..table.records import Records
from .base import CodedFids, Pool, Scheme, Step
from .tiered import Pages, Tiered


class Semantic(Tiered):
    """`prefix_share` of the budget goes to the shared rows. `codes = "random"` ignores meaning, as a control."""

    coded: ClassVar[bool] = True

    prefix_share: Annotated[float, Field(ge=0.01, le=0.9)] = 0.1
    codes: Literal["meaning", "random"] = "meaning"

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        if not any(pool.spec.slots[slot].companions or pool.spec.slots[slot].content for slot in pool.slots):
            raise SpecError(f'slots.{pool.slots[0]}: mode "semantic" needs "companions" or "content" to go by.')
        shape = self.page_shape(pool)
        page_bytes = stored_bytes(shape.words)
        half = pool.setting("dtype") != "float32"
        row_bytes = stored_bytes(row_size(shape.dim, half, pool.optimizer))
        pool.require_bytes(page_bytes + row_bytes)

        prefix_bytes = min(int(pool.budget * self.prefix_share), pool.budget - page_bytes)
        prefix_rows = max(1, prefix_bytes // row_bytes)
        return [
            Pages(pool, shape, pool.budget - prefix_rows * row_bytes),
            Prefixes(pool, prefix_rows, half, random_codes=self.codes == "random"),
        ]


class Prefixes(Scheme):
    """A hashed table of embedding rows for code prefixes. They start at zero, so an untrained prefix adds nothing."""

    def __init__(self, pool: Pool, rows: int, half: bool, random_codes: bool) -> None:
        # The pages have the pool's shared region. The slot's own region id is free, as only mode `full` uses that.
        self.regions = [replace(pool.region(pool.setting("dim"), half=half), id=pool.setting("id"))]
        self._rows = rows
        self._random_codes = random_codes

    def keys(self, ids: CodedFids) -> Int64Array:
        keys, _ = self._keys_and_owners(ids)
        return keys

    def read(self, layout: Layout, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Float32Array:
        _, owners = self._keys_and_owners(ids)
        rows = vectors.read(layout, stored, offsets, layout.width, init_scale=0.0)
        return sum_by_index(rows, owners, len(ids.fids))

    def step(self, layout: Layout, step: Step) -> Records:
        _, owners = self._keys_and_owners(step.ids)
        return step.step_rows(layout, step.gradients.take(owners, axis=0), init_scale=0.0)

    def _keys_and_owners(self, ids: CodedFids) -> tuple[Int64Array, Int32Array]:
        assert ids.codes is not None
        return _prefix_keys(ids.fids, ids.codes, self._rows, self.regions[0].key(), self._random_codes)


@kernel
def _prefix_keys(
    fids: Int64Array, codes: Int64Array, rows: int, first_key: int, random_codes: bool
) -> tuple[Int64Array, Int32Array]:
    """Return a key for each level that a code has, and for each key the index of the FID that owns it."""
    keys = np.empty(len(fids) * len(LEVEL_BITS), np.int64)
    owners = np.empty(len(keys), np.int32)
    count = 0
    for i, code in enumerate(codes):
        finer_bits = CODE_BITS
        for bits in LEVEL_BITS:
            finer_bits -= bits
            level = (code >> finer_bits) & ((1 << bits) - 1)
            if level == 0:  # the code lacks this level
                continue
            used_code = (np.int64(mix(fids[i])) >> 32) & 0xFFFFFFFF if random_codes else code
            slot_bits = (fids[i] >> HASH_BITS) << HASH_BITS
            prefix = slot_bits | (finer_bits << CODE_BITS) | (used_code >> finer_bits)
            keys[count] = first_key + np.int64(mix(prefix) % np.uint64(rows))
            owners[count] = i
            count += 1
    return keys[:count], owners[:count]
