"""A width for each slot, such that the table of a file fits a budget."""

import numpy as np

from ..ctr import Trainer
from ..ctr.network.gates import GatedLearner
from ..featurizer import InputError, Spec
from ..store import open_store
from ..store.optimizers import OPTIMIZERS
from ..store.rows.layout import row_size
from .comparison import Comparison

POPULARITY_POWER = 0.3


class Widths:
    """The spec's own dims are the largest allowed. Slots that are not in mode `full` keep theirs."""

    def __init__(self, data: Comparison, budget: int) -> None:
        self._data, self._budget, spec = data, budget, data.spec
        self._now = data.measure(spec)
        private = [name for name, slot in spec.slots.items() if slot.id and spec.setting(name, "mode").kind == "full"]
        self._rows = {region.slots[0]: region.rows for region in self._now.regions if region.slots[0] in private}
        if budget < (least := self._bytes(dict.fromkeys(self._rows, 1))):
            raise InputError(
                f"Even with one weight per row this file needs {least:,} bytes. For less, compare the other modes."
            )

    def by_popularity(self) -> dict[str, int]:
        """Widths in proportion to (IDs per lookup)^-0.3 (Ginart et al., 2019)."""
        spec, lookups = self._data.spec, dict.fromkeys(self._rows, 1)
        for batch in self._data.batches(spec):
            for name, count in zip(batch.slots, batch.lengths.sum(axis=1).tolist(), strict=True):
                if (owner := spec.slots[name].share or name) in lookups:
                    lookups[owner] += count
        shares = {name: (lookups[name] / max(rows, 1)) ** POPULARITY_POWER for name, rows in self._rows.items()}
        return self._prune(
            {name: share / np.arange(1, spec.setting(name, "dim") + 1) for name, share in shares.items()}
        )

    def by_search(self) -> dict[str, int]:
        spec = self._data.spec
        names = list(spec.features.names)
        with open_store("memory://", spec) as store:
            trainer, costs = Trainer(store), np.array([self._rows.get(name, 0) + 1.0 for name in names])
            trainer.learner = gated = GatedLearner(trainer.network, costs)
            for batch in self._data.batches(spec):
                trainer.learn(batch)
        return self._prune({name: gated.worth[names.index(name), : spec.setting(name, "dim")] for name in self._rows})

    def _prune(self, worth: dict[str, np.ndarray]) -> dict[str, int]:
        """From one weight each, add the worthiest coordinate that still fits, until none does."""
        dims = dict.fromkeys(worth, 1)
        coordinates = [(value, slot) for slot, values in worth.items() for value in np.sort(values)[:-1]]
        for _, name in sorted(coordinates, reverse=True):
            if self._bytes(wider := dims | {name: dims[name] + 1}) <= self._budget:
                dims = wider
        return dims

    def _bytes(self, dims: dict[str, int]) -> int:
        spec: Spec = self._data.spec
        optimizer, total = spec.optimizer.build(OPTIMIZERS, "optimizer"), self._now.bytes
        for name, dim in dims.items():
            half = spec.setting(name, "dtype") == "float16"
            words = row_size(dim, half, optimizer) - row_size(spec.setting(name, "dim"), half, optimizer)
            total += 4 * words * self._rows[name]
        return total
