"""Online learning: predict a batch, then learn from it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...common.errors import InputError, quote
from ...featurizer import Batch, Featurizer
from ...store import Mark, Store
from ..metrics import Metrics
from ..models import DEFAULT_MODEL
from ..network.network import Design, Network
from ..network.state import State, prefixed, under
from .history import History
from .step import CallStore, Step
from .weights import RecentWeights

T = TypeVar("T")


class Trainer:
    """Learns a store's vectors and a dense model from labelled batches, and scores its own predictions in `metrics`.

    It owns the dense model (`network` and `learner`) and the scores (`metrics` and `history`). They take in a batch
    only if the store accepts that batch's update.

    If the input keeps only a share of the true stream's negatives, give that share as `negative_rate`. Probabilities
    and scores are then those of the true stream.
    """

    def __init__(
        self,
        store: Store,
        *,
        model: str = DEFAULT_MODEL,
        slots: Iterable[str] | None = None,
        negative_rate: float = 1.0,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        self.store = store
        self.fence: int | None = None
        """Sent with each update, so that the store can refuse a trainer that has been replaced."""
        self.bounded_weights = 0
        """How many examples had an absurd weight, and were learned with a typical one instead."""
        self.learn_together: Callable[[CallStore, Batch, Mark | None], np.ndarray] | None = None
        """If set, it learns each batch on several ranks, in place of `step`."""
        self.restores = 0
        """How often `restore` has replaced the dense model."""
        self.metrics = Metrics()
        self.history = History(store, call_store=self._call_store)
        self.featurizer = Featurizer(store.spec, slots=slots, outcomes="required")
        names = list(self.featurizer.features.names)
        design = Design.from_dict({"model": model, "slots": names, "negative_rate": negative_rate})
        self.network = Network(store.spec, design, device, seed)
        self.learner = self.network.core.learner(self.network.last_layer, self.network.base_rate, seed)
        self._recent_weights = RecentWeights()

    @property
    def step(self) -> Step:
        return Step(self.network, self.learner)

    def predict(self, rows: Any) -> np.ndarray:
        """Return each example's probability, and learn nothing."""
        batch = rows if isinstance(rows, Batch) else self.network.featurizer(rows)
        return self._call_store(partial(self.network.predict, self.store, batch))

    def learn(self, rows: Any, *, mark: Mark | None = None) -> np.ndarray:
        """Learn from a batch, and return each example's probability as it was predicted beforehand.

        If the batch or its update is refused, the dense model, its statistics and the scores stay as they were.
        """
        given = rows if isinstance(rows, Batch) else self.featurizer(rows)
        if not len(given):
            return np.zeros(0)
        if given.labels is None:
            raise InputError(f"The rows have no labels: the spec's label column is {quote(self.store.spec.label)}.")
        batch = given.averaged()
        recent_weights = self._recent_weights
        if given.weights is not None:
            recent_weights = recent_weights.with_batch(given.labels, given.weights)
            batch = replace(batch, weights=recent_weights.bound(given.weights))

        if self.learn_together is None:
            predicted = self.step.learn(self.store, self._call_store, batch, mark, self.fence)
        else:
            predicted = self.learn_together(self._call_store, batch, mark)

        # The store has the batch, so the rest may take it in too.
        self._recent_weights = recent_weights
        if given.weights is not None:
            self.bounded_weights += int(np.count_nonzero(batch.weights != given.weights))
        self._score(batch, predicted)
        return predicted

    def _call_store(self, call: Callable[[], T]) -> T:
        """Make one call to the store. A subclass may wait and repeat `call`: a repeated update is applied once."""
        return call()

    def _score(self, batch: Batch, predicted: np.ndarray) -> None:
        assert batch.labels is not None
        weights = batch.weights
        negative_rate = self.network.design.negative_rate
        if negative_rate < 1:  # each negative stands for those that were dropped, too
            corrections = np.where(batch.labels > 0, 1, 1 / negative_rate)
            weights = corrections if weights is None else corrections * weights
        self.metrics.add(predicted, batch.labels, weights, batch.groups)
        self.history.add(predicted, batch.labels, weights)

    def describe(self, title: str) -> dict[str, Any]:
        """Return this run as plain data, which `fidstore.service.charts` draws."""
        return {
            "title": title,
            "curve": self.history.curve(),
            "calibration": self.metrics.calibration_curve(),
            "soft_buckets": self.network.soft_buckets(),
        }

    def state(self) -> State:
        """Return a copy of what is published. The entries under `network.` are all that a prediction needs."""
        return (
            prefixed("network.", self.network.state())
            | prefixed("learner.", self.learner.state())
            | prefixed("recent_weights.", self._recent_weights.state())
        )

    def restore(self, state: State) -> None:
        self.restores += 1
        self.network.restore(under("network.", state))
        self.learner.restore(under("learner.", state))
        self._recent_weights = RecentWeights.from_state(under("recent_weights.", state))

    def resume_state(self) -> State:
        """Return the bulky rest of the state. With both, a restored trainer learns as if it had never stopped."""
        last_layer = prefixed("last_layer.", self.network.last_layer.resume_state())
        return last_layer | prefixed("learner.", self.learner.resume_state())

    def restore_resume_state(self, state: State) -> None:
        """Call this after `restore`, with the `resume_state` that was taken at the same moment as that state."""
        self.network.last_layer.restore_resume_state(under("last_layer.", state))
        self.learner.restore_resume_state(under("learner.", state))
