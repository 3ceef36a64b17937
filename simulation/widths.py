"""Choosing a dim for each slot, so that the table of a log fits a budget.

Both methods give each coordinate of each slot a worth. Every slot starts with one coordinate, and the others are added
in order of worth while they fit.
"""

import numpy as np

from ..common.display import shown
from ..common.page import Column, Page, Section, Table, Verdict
from ..ctr import Trainer
from ..ctr.network.gates import GatedLearner
from ..featurizer import InputError
from ..store import open_store
from ..store.optimizers import OPTIMIZERS
from ..store.rows.layout import row_size
from ..store.table.records import WORD_BYTES
from .comparison import Comparison

POPULARITY_POWER = 0.3

_RULES = {
    "popularity": f"each slot's dim follows its lookups per ID, to the power {POPULARITY_POWER}",
    "search": "the coordinates that lower the loss of all tasks most for their bytes are kept",
}
_COLUMNS = [
    Column("slot"),
    Column("rows", "The slot's live embedding rows after the last example. With a ttl, there may be more at the peak."),
    Column("dim before"),
    Column("dim", "The pick. It is never more than the dim before."),
    Column("bytes saved"),
]


class Widths:
    """Holds the size of the log's table under its present spec.

    No slot gets a larger dim than it has. Slots that are not in mode `full` keep theirs.
    """

    def __init__(self, log: Comparison, budget: int) -> None:
        self._log = log
        self._budget = budget
        spec = log.spec
        stats = log.measure(spec)
        self._present_bytes = stats.bytes
        full = [name for name, slot in spec.slots.items() if slot.id and spec.setting(name, "mode").kind == "full"]
        self._rows_of_slot = {region.slots[0]: region.rows for region in stats.regions if region.slots[0] in full}

        smallest = self._bytes_with(dict.fromkeys(self._rows_of_slot, 1))
        if budget < smallest:
            raise InputError(
                f"Even with one weight per row this log needs {smallest:,} bytes. For less, compare the other modes."
            )

    def by_popularity(self) -> dict[str, int]:
        """Return dims in proportion to (lookups per ID)^0.3, as in mixed-dimension embeddings (Ginart et al., 2019)."""
        spec = self._log.spec
        lookups = dict.fromkeys(self._rows_of_slot, 1)
        for batch in self._log.batches(spec):
            for name, count in zip(batch.slots, batch.lengths.sum(axis=1).tolist(), strict=True):
                owner = spec.slots[name].share or name
                if owner in lookups:
                    lookups[owner] += count

        worth = {}
        for name, rows in self._rows_of_slot.items():
            popularity = (lookups[name] / max(rows, 1)) ** POPULARITY_POWER
            # With the k-th coordinate worth 1/k of the first, any cut-off leaves dims in proportion to popularity.
            worth[name] = popularity / np.arange(1, spec.setting(name, "dim") + 1)
        return self._choose(worth)

    def by_search(self) -> dict[str, int]:
        """Return dims from a pass over the log that learns a gate on each coordinate, against its cost in bytes."""
        spec = self._log.spec
        names = list(spec.features.names)
        costs = np.array([self._rows_of_slot.get(name, 0) + 1.0 for name in names])
        with open_store("memory://", spec) as store:
            trainer = Trainer(store)
            gated = GatedLearner(trainer.network, costs)
            trainer.learner = gated
            for batch in self._log.batches(spec):
                trainer.learn(batch)
        worth = {name: gated.worth[names.index(name), : spec.setting(name, "dim")] for name in self._rows_of_slot}
        return self._choose(worth)

    def page(self, dims: dict[str, int], method: str) -> Page:
        """Say what these dims save, and by which rule they were chosen."""
        log = self._log
        rows = []
        for name, dim in dims.items():
            saved = self._present_bytes - self._bytes_with({name: dim})
            rows.append([name, self._rows_of_slot[name], log.spec.setting(name, "dim"), dim, saved])
        others = [name for name in log.spec.slots if name not in dims]
        note = f"Left as they are, having no rows of their own in mode full: {', '.join(others)}." if others else ""
        verdict = Verdict(
            f"With these dims the table takes {shown(self._bytes_with(dims))} bytes, of a budget of "
            f"{shown(self._budget)}. It took {shown(self._present_bytes)} before.",
            f"Rule: {_RULES[method]}. No score was measured: to see what the smaller dims cost, train with each spec.",
        )
        section = Section("Which dim should each slot have?", [Table(_COLUMNS, rows, note=note)])
        return Page("Widths", [section], verdict, " ".join(log.remarks()))

    def _choose(self, worth: dict[str, np.ndarray]) -> dict[str, int]:
        dims = dict.fromkeys(worth, 1)
        # Each slot's best coordinate is the one that it starts with.
        candidates = [(value, name) for name, values in worth.items() for value in np.sort(values)[:-1]]
        for _, name in sorted(candidates, reverse=True):
            wider = dims | {name: dims[name] + 1}
            if self._bytes_with(wider) <= self._budget:
                dims = wider
        return dims

    def _bytes_with(self, dims: dict[str, int]) -> int:
        spec = self._log.spec
        optimizer = spec.optimizer.build(OPTIMIZERS, "optimizer")
        total = self._present_bytes
        for name, dim in dims.items():
            half = spec.setting(name, "dtype") == "float16"
            saved_words = row_size(spec.setting(name, "dim"), half, optimizer) - row_size(dim, half, optimizer)
            total -= WORD_BYTES * saved_words * self._rows_of_slot[name]
        return total
