"""Online learning: predict a batch, then learn from it."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ..featurizer import Batch, Featurizer, InputError
from ..featurizer.errors import quote
from ..store import Mark, Store
from .history import History, soft_buckets
from .metrics import Metrics
from .models import DEFAULT_MODEL
from .network import Design, Inputs, Network
from .replay import Replay

# Adam's rate is this over the square root of the model's inputs. It falls as the root of the rows seen, to a floor.
RATE = 0.045
RATE_ROWS = 50_000
RATE_FLOOR = 0.2
AVERAGE_ROWS = 25_000
AMPLE_CLICKS = 48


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
        self.store, self.featurizer, self.metrics = (
            store,
            Featurizer(store.spec, slots=slots, outcomes="required"),
            Metrics(),
        )
        names = [feature.name for feature in self.featurizer.features]
        design = Design.from_dict({"model": model, "slots": names, "negative_rate": negative_rate})
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network = Network(store.spec, design).to(check_device(device)).eval()
        # Gradient steps move the learner. The network, which predicts, is its running average, and so is less noisy.
        self._learner = copy.deepcopy(self.network.core).train()
        self._weights = list(self._learner.parameters())
        self._averages = list(self.network.core.parameters())
        self._adam = torch.optim.Adam(self._weights, betas=(0.8, 0.999), fused=True) if self._weights else None
        self._replay: Replay | None = None
        self._seed, self.history = seed, History(store)

    def predict(self, rows: Any) -> np.ndarray:
        """Return each row's probability, and learn nothing."""
        return self.network.predict(self.store, rows if isinstance(rows, Batch) else self.network.featurizer(rows))

    def learn(self, rows: Any, *, mark: Mark | None = None) -> np.ndarray:
        """Return each row's probability as predicted before its batch was learned from."""
        batch = rows if isinstance(rows, Batch) else self.featurizer(rows)
        if not len(batch):
            return np.zeros(0)
        if batch.labels is None:
            raise InputError(f"The rows have no labels: the spec's label column is {quote(self.store.spec.label)}.")
        network, labels = self.network, self.network.tensor(batch.labels)
        weights = torch.ones_like(labels) if batch.weights is None else network.tensor(batch.weights)

        cells, counts = network.look_up(self.store, batch)
        inputs = network.inputs(batch, cells.requires_grad_(), counts)
        with torch.no_grad():
            terms = network.core(inputs)
            predicted = network.probabilities(network.log_odds(inputs, terms))

        first = network.base_rate.rows == 0
        network.base_rate.observe(labels, weights)
        network.scaler.observe(network.tensor(batch.numbers))
        network.count_features.observe(inputs.columns[:, : len(network.count_features.centre)], network.base_rate.rows)
        if first:  # there were no statistics to scale these rows by
            inputs = network.inputs(batch, cells, counts)
        weights = weights / network.base_rate.mean_weight

        self._backward(inputs, labels, weights)
        assert cells.grad is not None
        self.store.update(batch, batch.from_cells(cells.grad.cpu().numpy()), mark=mark)
        self._step_dense(inputs, labels, weights)
        with torch.no_grad():
            network.wide.learn(inputs.columns, terms, network.log_odds(inputs, terms).sigmoid(), labels, weights)
        self._score(batch, predicted)
        return predicted

    def _backward(self, inputs: Inputs, labels: Tensor, weights: Tensor) -> None:
        self._learner.zero_grad()
        log_odds = self.network.log_odds(inputs, self._learner(inputs))
        binary_cross_entropy_with_logits(log_odds, labels, weights, reduction="sum").backward()

    def _step_dense(self, inputs: Inputs, labels: Tensor, weights: Tensor) -> None:
        """Step on this batch's gradient, and again on as many earlier rows."""
        if self._adam is None:
            return
        rows, seen = len(labels), self.network.base_rate.rows
        rate = self.network.base_rate.rate
        # Adam takes steps of one size even on pure noise, so a batch with few clicks, or few rows, gets a smaller one.
        evidence = min(1, rows * rate * (1 - rate) / AMPLE_CLICKS)
        cooling = max(RATE_FLOOR, (1 + seen / RATE_ROWS) ** -0.5) * math.sqrt(evidence)
        self._adam.param_groups[0]["lr"] = RATE / math.sqrt(max(self.network.shape.flat, 64)) * cooling
        self._adam.step()

        example = [*inputs, labels, weights]
        self._replay = self._replay or Replay(example, self._seed)
        self._replay.add(example)
        *earlier, labels, weights = self._replay.sample(rows)
        self._backward(Inputs(*earlier), labels, weights)
        self._adam.step()

        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, min(1, rows / min(AVERAGE_ROWS, seen / 4)))  # pyright: ignore
            for average, latest in zip(self.network.core.buffers(), self._learner.buffers(), strict=True):
                average.copy_(latest)

    def _score(self, batch: Batch, predicted: np.ndarray) -> None:
        assert batch.labels is not None
        weights = np.where(batch.labels > 0, 1, 1 / self.network.design.negative_rate)
        weights = weights if batch.weights is None else weights * batch.weights
        self.metrics.add(predicted, batch.labels, weights, batch.groups)
        self.history.add(predicted, batch.labels, weights)

    def describe(self, title: str) -> dict[str, Any]:
        """Return this run as plain data, which `fidstore.service.charts` draws."""
        curves = {"curve": self.history.curve(), "calibration": self.metrics.calibration_curve()}
        return {"title": title, **curves, "soft_buckets": soft_buckets(self.network)}

    def state(self) -> dict[str, Tensor]:
        """Return what `restore` needs. The entries under `network.` are all that a prediction needs."""
        parts = {"network": self.network.state_dict(), "learner": self._learner.state_dict()}
        if self._adam is not None:
            parts |= {f"adam.{number}": moments for number, moments in self._adam.state_dict()["state"].items()}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict(under("network.", state))
        self._learner.load_state_dict(under("learner.", state))
        if self._adam is not None:
            moments = {number: under(f"adam.{number}.", state) for number in range(len(self._weights))}
            self._adam.load_state_dict(self._adam.state_dict() | {"state": {k: v for k, v in moments.items() if v}})


def under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def check_device(name: str) -> torch.device:
    try:
        torch.zeros(1, dtype=torch.float64, device=name).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"The device {quote(name)} cannot be used: {str(error).splitlines()[0]}") from None
    return torch.device(name)
