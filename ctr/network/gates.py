"""A search for each slot's width: a gate on every coordinate, trained online against the cost of keeping it."""

import numpy as np
import torch
from torch import Tensor

from .deep import DeepCore
from .deep_learner import DeepLearner
from .network import Network
from .tensors import to_array, to_tensor

GATE_LEARNING_RATE = 0.01
TOTAL_PRICE = 0.02  # the log-loss that all coordinates of all slots together are taken to be worth
_TEMPERATURE = 0.5


class GatedLearner(DeepLearner):
    """A learner that also owns the gates. `costs` gives, for each slot, the bytes that one more coordinate takes.

    A gate is dropout with a learned rate, relaxed so that it has a gradient (concrete dropout; Gal et al., 2017).
    A plain multiplier would not do, because the vectors would grow to make up for it.
    """

    def __init__(self, network: Network, costs: np.ndarray, seed: int = 0) -> None:
        core = network.core
        assert isinstance(core, DeepCore)
        super().__init__(core.layers, core.shape, core.device, network.last_layer, network.base_rate, seed)
        prices = TOTAL_PRICE * costs / (costs.sum() * core.shape.dim)
        self._prices = to_tensor(prices.astype(np.float32)[:, None], core.device)
        self._gates = torch.ones(core.shape.slots, core.shape.dim, device=core.device, requires_grad=True)
        self._gate_optimizer = torch.optim.Adam([self._gates], lr=GATE_LEARNING_RATE)
        self._random = torch.Generator().manual_seed(seed)

    @property
    def worth(self) -> np.ndarray:
        """(slots, dim): the log-odds of keeping each coordinate."""
        return to_array(self._gates)

    def _backward(self, vectors: Tensor, dense: Tensor, numbers: Tensor, labels: Tensor, weights: Tensor) -> None:
        noise = torch.rand(vectors.shape, generator=self._random).logit(1e-6).to(self._gates.device)
        kept = ((self._gates + noise) / _TEMPERATURE).sigmoid()
        self._gate_optimizer.zero_grad()
        super()._backward(vectors * kept, dense, numbers, labels, weights)
        penalty = (len(labels) * self._prices * self._gates.sigmoid()).sum()
        penalty.backward()
        self._gate_optimizer.step()
