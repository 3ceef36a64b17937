"""Online learning: predict a batch, then learn from it."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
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
from ..network.state import State, copied, load_hessians, prefixed, under
from .history import History
from .scoreboard import Scoreboard
from .step import CallStore, Step
from .weights import RecentWeights

T = TypeVar("T")


class Trainer:
    """Learns a store's vectors and a dense model from labelled batches, and scores its own predictions in `metrics`.

    It owns the dense model (`network` and `learner`) and the scores (`scoreboard`). They take in a batch
    only if the store accepts that batch's update.

    `model` is a built-in model's name, or a class of your own as "package.module:Class". It learns every task.
    Predictions are (examples,) for one task, and (examples, tasks) for several.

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
        self.featurizer = Featurizer(store.spec, slots=slots, outcomes="required")
        names = list(self.featurizer.features.names)
        design = Design.from_dict({"model": model, "slots": names, "negative_rate": negative_rate})
        self.network = Network(store.spec, design, device, seed)
        self.learner = self.network.core.learner(self.network.last_layer, self.network.base_rate, seed)
        self._recent_weights = RecentWeights()
        losses = {target.name: target.loss for target in self.network.targets}
        self.scoreboard = Scoreboard(store, losses, negative_rate, self._call_store)
        self._updater = ThreadPoolExecutor(1, "fidstore-update")  # its thread ends with this trainer

    @property
    def metrics(self) -> Metrics:
        """The first task's. `scoreboard.metrics.by_task` has every task's."""
        return self.scoreboard.metrics.first

    @property
    def history(self) -> History:
        return self.scoreboard.history

    @property
    def step(self) -> Step:
        return Step(self.network, self.learner, self._updater)

    def predict(self, rows: Any) -> np.ndarray:
        """Return each example's probabilities or values, and learn nothing."""
        batch = rows if isinstance(rows, Batch) else self.network.featurizer(rows)
        return self._call_store(partial(self.network.predict, self.store, batch))

    def learn(self, rows: Any, *, mark: Mark | None = None) -> np.ndarray:
        """Learn from a batch, and return what was predicted for each example beforehand.

        If the batch or its update is refused, the dense model, its statistics and the scores stay as they were.
        """
        given = rows if isinstance(rows, Batch) else self.featurizer(rows)
        if not len(given):
            return self.network.squeezed(np.zeros((0, len(self.network.tasks))))
        if given.labels is None:
            raise InputError(f"The rows have no labels: the spec's label column is {quote(self.store.spec.label)}.")
        batch = self.network.prepare(given)
        recent_weights = self._recent_weights
        if given.weights is not None:
            recent_weights = recent_weights.with_batch(given.labels, given.weights)
            batch = replace(batch, weights=recent_weights.bound(given.weights))

        learned = self._with_bounded_labels(batch)
        if self.learn_together is None:
            by_task = self.step.learn(self.store, self._call_store, learned, mark, self.fence)
        else:
            by_task = self.learn_together(self._call_store, learned, mark)
        predicted = self.network.squeezed(by_task)

        # The store has the batch, so the rest may take it in too.
        self._recent_weights = recent_weights
        if given.weights is not None:
            self.bounded_weights += int(np.count_nonzero(batch.weights != given.weights))
        self.scoreboard.add(batch, predicted)
        return predicted

    def _with_bounded_labels(self, batch: Batch) -> Batch:
        """Clip absurd values before they reach the loss and the store's counts. The scores use them as they are."""
        tasks = self.network.tasks
        labels = batch.task_labels
        assert labels is not None
        if labels.shape[1] != len(tasks):
            raise InputError(
                f"The batch has labels for {labels.shape[1]} tasks, and the store's spec has {len(tasks)}."
            )
        return replace(batch, labels=self.network.squeezed(tasks.bound(labels))) if tasks.base_values else batch

    def _call_store(self, call: Callable[[], T]) -> T:
        """Make one call to the store. A subclass may wait and repeat `call`: a repeated update is applied once."""
        return call()

    def describe(self, title: str) -> dict[str, Any]:
        """Return this run as plain data, which `fidstore.service.charts` draws."""
        return {"title": title, **self.scoreboard.describe(), "soft_buckets": self.network.soft_buckets()}

    def state(self) -> State:
        """Return a copy of the dense model and its optimizer. Serving needs only the entries under `network.`."""
        return (
            prefixed("network.", self.network.state())
            | prefixed("last_layer.", copied(self.network.last_layer.hessians()))
            | prefixed("learner.", self.learner.state())
            | prefixed("recent_weights.", self._recent_weights.state())
        )

    def restore(self, state: State) -> None:
        """Take a `state()`. Given only its entries under `network.`, go on from them with a fresh optimizer."""
        self.restores += 1
        self.network.restore(under("network.", state))
        load_hessians(self.network.last_layer.hessians(), state)
        self.scoreboard.expect_trained_model()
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
