"""A search for each slot's width: gates on every coordinate, trained online against the cost of keeping it."""

import numpy as np
import torch
from torch import Tensor

from .deep import DeepCore, DeepLearner
from .network import Network

GATE_RATE = 0.01
PRICE = 0.02  # the log-loss that all coordinates of all slots are taken to be worth
_TEMPERATURE = 0.5


class GatedLearner(DeepLearner):
    """`costs` are, for each slot, the bytes that one more coordinate takes.

    A gate is a coin that drops its coordinate, relaxed so that it has a gradient (Gal et al., 2017). A plain
    multiplier would not do: the vectors would grow to make up for it.
    """

    def __init__(self, network: Network, costs: np.ndarray, seed: int = 0) -> None:
        assert isinstance(network.core, DeepCore)
        super().__init__(network.core, network.wide, network.base_rate, seed)
        fields, dim, _ = network.shape
        self._prices = network.core.tensor((PRICE * costs / (costs.sum() * dim)).astype(np.float32)[:, None])
        self._gates = network.core.tensor(np.ones((fields, dim), np.float32)).requires_grad_()
        self._gate_adam = torch.optim.Adam([self._gates], lr=GATE_RATE)
        self._coins = torch.Generator().manual_seed(seed)

    @property
    def worth(self) -> np.ndarray:
        """(slots, dim): the log-odds of keeping each coordinate."""
        return self._gates.detach().cpu().numpy()

    def _backward(self, vectors: Tensor, columns: Tensor, scores: Tensor, labels: Tensor, weights: Tensor) -> None:
        noise = torch.rand(vectors.shape, generator=self._coins).logit(1e-6).to(self._gates.device)
        kept = ((self._gates + noise) / _TEMPERATURE).sigmoid()
        self._gate_adam.zero_grad()
        super()._backward(vectors * kept, columns, scores, labels, weights)
        (len(labels) * self._prices * self._gates.sigmoid()).sum().backward()
        self._gate_adam.step()
