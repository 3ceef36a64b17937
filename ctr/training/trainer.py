"""Online learning: predict a batch, then learn from it."""

import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...common.arrays import Float32Array
from ...common.errors import quote
from ...common.jit import kernel
from ...featurizer import Batch, Featurizer, InputError
from ...store import Mark, Store
from ..metrics import Metrics
from ..models import DEFAULT_MODEL
from ..network.core import LinearCore, State, prefixed, under
from ..network.network import Design, Network
from .history import History

T = TypeVar("T")


class Trainer:
    """Learns a store's vectors and a dense model from labelled batches, and scores its own predictions in `metrics`.

    If the rows keep only a share of the true stream's negatives, give it as `negative_rate`: probabilities and scores
    are then those of the true stream.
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
        self.metrics = Metrics()
        self.history = History(store, call_store=self._call_store)
        self.featurizer = Featurizer(store.spec, slots=slots, outcomes="required")
        names = list(self.featurizer.features.names)
        design = Design.from_dict({"model": model, "slots": names, "negative_rate": negative_rate})
        self.network = Network(store.spec, design, device, seed)
        self.learner = self.network.core.learner(self.network.wide, self.network.base_rate, seed)

    def predict(self, rows: Any) -> np.ndarray:
        """Return each row's probability, and learn nothing."""
        batch = rows if isinstance(rows, Batch) else self.network.featurizer(rows)
        return self._call_store(lambda: self.network.predict(self.store, batch))

    def _call_store(self, call: Callable[[], T]) -> T:
        """Make one call to the store. A subclass may wait and repeat `call`: a repeated update is applied once."""
        return call()

    def learn(self, rows: Any, *, mark: Mark | None = None) -> np.ndarray:
        """Return each row's probability as predicted before its batch was learned from."""
        batch = rows if isinstance(rows, Batch) else self.featurizer(rows)
        if not len(batch):
            return np.zeros(0)
        if batch.labels is None:
            raise InputError(f"The rows have no labels: the spec's label column is {quote(self.store.spec.label)}.")
        network, batch, labels = self.network, batch.averaged(), batch.labels
        cells, counts = self._call_store(lambda: network.look_up(self.store, batch))
        inputs = network.inputs(batch, cells, counts)
        terms = network.core(inputs)
        predicted = network.probabilities(network.log_odds(inputs, terms))

        weights = np.ones_like(labels) if batch.weights is None else batch.weights
        network.observe(batch, inputs, labels, weights)
        if network.base_rate.rows == len(batch):  # there were no statistics to scale these rows by
            inputs = network.inputs(batch, cells, counts)
        weights = weights / network.base_rate.mean_weight
        slopes, bends = _derivatives(network.log_odds(inputs, terms), labels, weights)

        gradients = np.zeros_like(cells)
        self.learner.backward(inputs, labels, weights, slopes, network.by_row(gradients))
        options: dict[str, Any] = {"dim": network.shape.dim, "mark": mark, "request_id": secrets.token_hex(16)}
        if self.fence is not None:
            options["fence"] = self.fence
        update = partial(self._call_store, partial(self.store.update, batch, batch.from_cells(gradients), **options))
        if self.store.in_process or isinstance(network.core, LinearCore):
            update()
            self.learner.step()
        else:  # the dense step fills the wait for the store
            with ThreadPoolExecutor(1, "fidstore-update") as other:
                updated = other.submit(update)
                self.learner.step()
            updated.result()
        network.wide.learn(inputs.columns, terms, slopes, bends, network.base_rate.rows)
        self._score(batch, predicted)
        return predicted

    def _score(self, batch: Batch, predicted: np.ndarray) -> None:
        assert batch.labels is not None
        weights, kept = batch.weights, self.network.design.negative_rate
        if kept < 1:
            weights = np.where(batch.labels > 0, 1, 1 / kept) * (1 if weights is None else weights)
        self.metrics.add(predicted, batch.labels, weights, batch.groups)
        self.history.add(predicted, batch.labels, weights)

    def describe(self, title: str) -> dict[str, Any]:
        """Return this run as plain data, which `fidstore.service.charts` draws."""
        curves = {"curve": self.history.curve(), "calibration": self.metrics.calibration_curve()}
        return {"title": title, **curves, "soft_buckets": self.network.soft_buckets()}

    def state(self) -> State:
        """Return what `restore` needs. The entries under `network.` are all that a prediction needs."""
        return prefixed("network.", self.network.state()) | prefixed("learner.", self.learner.state())

    def restore(self, state: State) -> None:
        self.network.restore(under("network.", state))
        self.learner.restore(under("learner.", state))

    def resume_state(self) -> State:
        """Return the bulky rest of the state, with which a restored trainer learns as if it had never stopped."""
        wide = prefixed("wide.", self.network.wide.resume_state())
        return wide | prefixed("learner.", self.learner.resume_state())

    def restore_resume_state(self, state: State) -> None:
        """Call this after `restore`, with the `resume_state` that was taken at the same moment as that state."""
        self.network.wide.restore_resume_state(under("wide.", state))
        self.learner.restore_resume_state(under("learner.", state))


@kernel
def _derivatives(
    log_odds: Float32Array, labels: Float32Array, weights: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return the first and second derivatives of each row's weighted log-loss by its log-odds."""
    slopes, bends = np.empty_like(log_odds), np.empty_like(log_odds)
    for i in range(len(log_odds)):
        chance = np.float32(1) / (np.float32(1) + np.exp(-log_odds[i]))
        slopes[i], bends[i] = weights[i] * (chance - labels[i]), weights[i] * chance * (1 - chance)
    return slopes, bends
