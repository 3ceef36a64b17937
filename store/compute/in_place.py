"""Stepping live embedding rows where they lie, for a store whose table is its only copy.

Such a store has no log to append records to, so copying each row out and back in would be wasted. An update must still
be all or nothing. So it is first checked that the step cannot overflow, and the rows that do not exist yet are staged
as usual. Only once the commit is certain are the live rows stepped, which cannot fail.
"""

from typing import NamedTuple

import numpy as np

from ...common.arrays import BoolArray, Float32Array, Int64Array
from ..rows import vectors
from ..rows.counts import add_counts
from ..rows.layout import Layout
from ..rows.stored import StoredRows
from ..table.table import Table


class InPlaceStep(NamedTuple):
    """`is_live`, `gradients` and `counts` have one entry for each key. `staged` indexes the keys that are not live."""

    layout: Layout
    keys: Int64Array
    is_live: BoolArray
    staged: Int64Array
    now: int
    gradients: Float32Array
    counts: Float32Array | None
    labelled: Int64Array | None

    def apply(self, table: Table) -> None:
        """The rows are found again, since a sweep may have moved them to a smaller arena."""
        stored = StoredRows(self.keys, table.find(self.keys), table.arena, self.now)
        offsets, dims = vectors.stamp(self.layout, stored, self.is_live)
        self.layout.optimizer.step(stored.arena.view(np.float32), offsets, dims, self.gradients)
        if self.counts is not None and self.labelled is not None:
            add_counts(self.layout, self.keys, offsets, stored.arena, self.counts, self.labelled)
