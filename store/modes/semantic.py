"""`tiered`, plus a shared row for each prefix of a code of the ID's meaning (after Meta's semantic IDs, 2025).

The featurizer makes the code. A page remembers the first that it sees, so a bare FID, as in a history, finds it too.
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
from ..rows import vectors as rows
from ..rows.layout import Layout, row_size, stored_bytes
from ..rows.stored import StoredRows
from ..table.deduplicate import Deduplicated
from ..table.records import Records
from .base import Ids, Pool, Scheme, Step
from .tiered import Pages, Tiered


class Semantic(Tiered):
    """`prefix_share` of the budget goes to the shared rows. `codes = "random"` is the control: it ignores meaning."""

    coded: ClassVar[bool] = True

    prefix_share: Annotated[float, Field(ge=0.01, le=0.9)] = 0.1
    codes: Literal["meaning", "random"] = "meaning"

    def fit(self, pool: Pool) -> Sequence[Scheme]:
        if not any(pool.spec.slots[slot].companions or pool.spec.slots[slot].content for slot in pool.slots):
            raise SpecError(f'slots.{pool.slots[0]}: mode "semantic" needs "companions" or "content" to go by.')
        shape, half = self.shape(pool), pool.setting("dtype") != "float32"
        row_bytes = stored_bytes(row_size(shape.dim, half, pool.optimizer))
        pool.require(stored_bytes(shape.words) + row_bytes)
        spare = pool.budget - stored_bytes(shape.words)
        count = max(1, min(int(pool.budget * self.prefix_share), spare) // row_bytes)
        return [
            Pages(pool, shape, pool.budget - count * row_bytes),
            Prefixes(pool, count, half, self.codes == "random"),
        ]


class Prefixes(Scheme):
    """The rows start at zero, so a prefix that has learned nothing adds nothing."""

    def __init__(self, pool: Pool, count: int, half: bool, scrambled: bool) -> None:
        # No key of a private row lies in the slot's own region, so these rows can.
        self.regions = [replace(pool.region(pool.setting("dim"), half=half), id=pool.setting("id"))]
        self._count, self._scrambled = count, scrambled

    def _prefixes(self, ids: Ids) -> tuple[Int64Array, Int32Array]:
        assert ids.codes is not None
        return _prefixes(ids.fids, ids.codes, self._count, self.regions[0].key(), self._scrambled)

    def keys(self, ids: Ids) -> Int64Array:
        return self._prefixes(ids)[0]

    def read(self, layout: Layout, ids: Ids, view: StoredRows, offsets: Int64Array) -> Float32Array:
        by_fid = Deduplicated(ids.fids, self._prefixes(ids)[1], ids.fids)
        return by_fid.sum(rows.read(layout, view, offsets, layout.width, 0.0))

    def step(self, layout: Layout, step: Step) -> Records:
        return step.learn(layout, step.gradients.take(self._prefixes(step.ids)[1], axis=0), 0.0)


@kernel
def _prefixes(
    fids: Int64Array, codes: Int64Array, count: int, first_key: int, scrambled: bool
) -> tuple[Int64Array, Int32Array]:
    """Return a key for each level of each code, and the position of its FID."""
    keys, owners, used = (
        np.empty(len(fids) * len(LEVEL_BITS), np.int64),
        np.empty(len(fids) * len(LEVEL_BITS), np.int32),
        0,
    )
    for i, code in enumerate(codes):
        rest = CODE_BITS
        for bits in LEVEL_BITS:
            rest -= bits
            if code >> rest & (1 << bits) - 1:
                meaning = np.int64(mix(fids[i])) >> 32 & 2**32 - 1 if scrambled else code
                name = fids[i] >> HASH_BITS << HASH_BITS | rest << CODE_BITS | meaning >> rest
                keys[used], owners[used] = first_key + np.int64(mix(name) % np.uint64(count)), i
                used += 1
    return keys[:used], owners[:used]
