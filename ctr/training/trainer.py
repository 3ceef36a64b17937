"""Online learning: predict a batch, then learn from it."""

import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...common.errors import InputError, quote
from ...featurizer import Batch, Featurizer
from ...store import Mark, Store
from ..metrics import Metrics
from ..models import DEFAULT_MODEL
from ..network.core import LinearCore
from ..network.network import Design, Network
from ..network.state import State, copied, load_into, prefixed, under
from .history import History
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
        self.metrics = Metrics()
        self.history = History(store, call_store=self._call_store)
        self.featurizer = Featurizer(store.spec, slots=slots, outcomes="required")
        names = list(self.featurizer.features.names)
        design = Design.from_dict({"model": model, "slots": names, "negative_rate": negative_rate})
        self.network = Network(store.spec, design, device, seed)
        self.learner = self.network.core.learner(self.network.last_layer, self.network.base_rate, seed)
        self._recent_weights = RecentWeights()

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
        network = self.network
        labels = given.labels
        batch = given.averaged()
        recent_weights = self._recent_weights
        if given.weights is None:
            weights = np.ones_like(labels)
        else:
            recent_weights = recent_weights.with_batch(labels, given.weights)
            weights = recent_weights.bound(given.weights)
            batch = replace(batch, weights=weights)

        # Predict.
        pooled, counts = self._call_store(partial(network.look_up, self.store, batch))
        inputs = network.inputs(batch, pooled, counts)
        terms = network.core(inputs)
        predicted = network.probabilities(inputs, terms)

        # Compute the gradients and update the store. An error on the way takes back every change to the model.
        with ExitStack() as undo:
            undo.callback(load_into, network.statistics(), copied(network.statistics()))
            is_first_batch = network.base_rate.rows == 0
            network.observe(batch, inputs, labels, weights)
            if is_first_batch:  # there were no statistics to scale its inputs by
                inputs = network.inputs(batch, pooled, counts)
            loss_weights = weights / network.base_rate.mean_weight
            derivatives = network.last_layer.derivatives(inputs.dense, terms, labels, loss_weights)

            gradients = np.zeros_like(pooled)
            undo.callback(self.learner.undo)
            self.learner.backward(inputs, labels, loss_weights, derivatives.gradients, network.by_example(gradients))
            self._update_and_step(batch, batch.unpool_matrix(gradients), mark)
            undo.pop_all()

        # The store has the batch, so the rest may take it in too.
        network.last_layer.learn(derivatives)
        self._recent_weights = recent_weights
        if given.weights is not None:
            self.bounded_weights += int(np.count_nonzero(weights != given.weights))
        self._score(batch, predicted)
        return predicted

    def _call_store(self, call: Callable[[], T]) -> T:
        """Make one call to the store. A subclass may wait and repeat `call`: a repeated update is applied once."""
        return call()

    def _update_and_step(self, batch: Batch, gradients: np.ndarray, mark: Mark | None) -> None:
        """Send the vectors' gradients to the store, and step the dense weights."""
        update = partial(
            self.store.update,
            batch,
            gradients,
            dim=self.network.shape.dim,
            request_id=secrets.token_hex(16),
            mark=mark,
            fence=self.fence,
        )
        if self.store.in_process or isinstance(self.network.core, LinearCore):
            self._call_store(update)
            self.learner.step()
            return
        # The dense step fills the wait for the store. It must be undoable, since the store may yet refuse.
        with ThreadPoolExecutor(1, "fidstore-update") as thread:
            updated = thread.submit(self._call_store, update)
            self.learner.step(undoable=True)
        updated.result()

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
