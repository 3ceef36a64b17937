"""Reading a file's examples and their vectors as an evaluation needs them."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any, cast

import numpy as np

from ...common.arrays import Int64Array
from ...featurizer import Batch, Featurizer
from ...featurizer.files import Skip, read_batches
from ...featurizer.rebatching import rebatch
from ...store import Store
from ..metrics import TaskMetrics
from ..training.scoreboard import scoring_weights
from ..training.weights import RecentWeights

_BATCH_EXAMPLES = 2048


class WeightedBatches:
    """One pass over a file in batches of whole groups, with the weights that a trainer would score them by."""

    def __init__(self, path: PathLike[str], featurizer: Featurizer, negative_rate: float, skip: Skip | None) -> None:
        self.bounded_weights = 0
        self._batches = rebatch(read_batches(path, featurizer, skip=skip), _BATCH_EXAMPLES)
        self._negative_rate = negative_rate

    def __iter__(self) -> Iterator[Batch]:
        recent_weights = RecentWeights()
        for batch in self._batches:
            assert batch.labels is not None
            weights = batch.weights
            if weights is not None:
                recent_weights = recent_weights.with_batch(batch.labels, weights)
                weights = recent_weights.bound(weights)
                self.bounded_weights += int(np.count_nonzero(weights != batch.weights))
            yield replace(batch, weights=scoring_weights(batch.labels, weights, self._negative_rate))


def add_scores(
    metrics: TaskMetrics, batch: Batch, predicted: np.ndarray, among: Int64Array | slice = slice(None)
) -> None:
    assert batch.labels is not None
    weights = None if batch.weights is None else batch.weights[among]
    groups = None if batch.groups is None else batch.groups[among]
    metrics.add(predicted[among], batch.labels[among], weights, groups)


def without_renewal(store: Store) -> Store:
    """Return a stand-in for a store in a network's lookups, which restarts no embedding row's ttl."""
    return cast(Store, _WithoutRenewal(store))


class _WithoutRenewal:
    def __init__(self, store: Store) -> None:
        self._store = store

    def lookup(self, batch: Batch, *, dim: int, counts: bool = False) -> Any:
        found = self._store.read(batch, dim=dim, counts=counts, renew=False)
        return (found.vectors, found.counts) if counts else found.vectors
