"""How much a model leans on each slot.

A slot's importance is how much worse the model scores when each example has that slot's value from a random other
example (permutation importance; Breiman, 2001). The other examples are a uniform sample of the whole file. Shuffling
within a batch would not do, because neighbouring examples often share their user.

The values are shuffled as FIDs, so this works for any model, whatever it does with a sequence.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ...common.arrays import Int64Array
from ...featurizer import Batch
from ...store import Store
from ..metrics import NO_WINDOW, Scores, TaskMetrics
from ..network.network import Network
from .reading import WeightedBatches, add_scores, without_renewal

_SAMPLE_EXAMPLES = 16_384
_SAMPLE_FIDS = 4_000_000


@dataclass(frozen=True)
class Importance:
    """How much the AUC falls, and the log-loss or the RMSE rises, when a slot's values are shuffled."""

    slot: str
    auc_loss: float | None
    log_loss_rise: float | None
    rmse_rise: float | None


class Sample:
    """Owns a uniform sample of the examples added so far: each gets a random key, and the lowest keys are kept."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._kept: list[Batch] = []
        self._keys = np.zeros(0)
        self._highest_key = 1.0

    def add(self, batch: Batch) -> None:
        keys = self._random.random(len(batch))
        chosen = np.flatnonzero(keys < self._highest_key)
        if len(chosen):
            self._kept.append(_gathered(batch, chosen))
            self._keys = np.concatenate([self._keys, keys[chosen]])
        if len(self._keys) > 2 * _SAMPLE_EXAMPLES or sum(len(each.fids) for each in self._kept) > 2 * _SAMPLE_FIDS:
            lowest = np.argsort(self._keys)[: (len(self._keys) + 1) // 2]
            self._kept = [_gathered(Batch.concatenate(self._kept), lowest)]
            self._keys = self._keys[lowest]
            self._highest_key = float(self._keys[-1])

    def draw(self, count: int) -> Batch:
        self._kept = [Batch.concatenate(self._kept)]
        return _gathered(self._kept[0], self._random.integers(len(self._keys), size=count))


def importances(
    store: Store, network: Network, losses: Mapping[str, str], batches: WeightedBatches, sample: Sample
) -> dict[str, list[Importance]]:
    """Return each task's slots, the most important first. The baseline is scored again, since a trainer may work."""
    baseline = TaskMetrics(losses, NO_WINDOW)
    shuffled = {slot: TaskMetrics(losses, NO_WINDOW) for slot in network.design.slots}
    for batch in batches:
        own = np.arange(len(batch))
        both = _gathered(batch, own) + sample.draw(len(batch))
        rows = cast(Store, _RowsOf(both, store))
        add_scores(baseline, batch, network.predict(rows, batch))
        for slot, metrics in shuffled.items():
            places = np.tile(own, (len(batch.slots), 1))
            places[batch.slots.index(slot)] += len(batch)
            add_scores(metrics, batch, network.predict(rows, _gathered(both, places)))

    by_task = {}
    for task, before in baseline.whole().items():
        found = [_importance(slot, before, metrics.by_task[task].whole()) for slot, metrics in shuffled.items()]
        by_task[task] = sorted(found, key=lambda each: -(each.log_loss_rise or each.rmse_rise or 0))
    return by_task


def _importance(slot: str, before: Scores, after: Scores) -> Importance:
    log_loss_rise = _minus(after.log_loss, before.log_loss)
    return Importance(slot, _minus(before.auc, after.auc), log_loss_rise, _minus(after.rmse, before.rmse))


def _minus(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second


class _RowsOf:
    """Stands in for a store in one network's lookups. It reads a batch's FIDs once, and answers for any of them."""

    def __init__(self, batch: Batch, store: Store) -> None:
        self._batch = batch
        self._store = without_renewal(store)
        self._fids, self._places = np.unique(batch.fids, return_index=True)
        self._found: Any = None

    def lookup(self, batch: Batch, *, dim: int, counts: bool = False) -> Any:
        if self._found is None:
            self._found = self._store.lookup(self._batch, dim=dim, counts=counts)
        places = self._places[np.searchsorted(self._fids, batch.fids)]
        return tuple(array[places] for array in self._found) if counts else self._found[places]


def _gathered(batch: Batch, places: Int64Array) -> Batch:
    """Return the features of the examples at `places`. If that is (slots, examples), each slot has its own places."""
    places = np.broadcast_to(places, (len(batch.slots), places.shape[-1]))
    runs = (places + len(batch) * np.arange(len(batch.slots))[:, None]).ravel()
    lengths = batch.lengths.ravel()[runs]
    new_starts = np.cumsum(lengths) - lengths
    taken = np.repeat(batch.offsets[runs] - new_starts, lengths) + np.arange(lengths.sum())
    number_places = places[[batch.slots.index(slot) for slot in batch.number_slots]]
    return Batch(
        features=batch.features,
        fids=batch.fids[taken],
        lengths=lengths.reshape(places.shape),
        number_slots=batch.number_slots,
        numbers=np.take_along_axis(batch.numbers, number_places.T, axis=0),
        codes=None if batch.codes is None else batch.codes[taken],
    )
