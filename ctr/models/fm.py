"""A factorization machine (Rendle, 2010)."""

import torch
from torch import Tensor

from ..network.core import linear
from .base import Model, pairs


class FactorizationMachine(Model):
    terms = 2

    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor:
        return torch.cat([linear(vectors), pairs(vectors)], 1)
