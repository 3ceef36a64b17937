"""A factorization machine (Rendle, 2010)."""

import torch
from torch import Tensor

from .base import Model, pairwise_term
from .linear import linear_term


class FactorizationMachine(Model):
    terms = 2

    def forward(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return torch.cat([linear_term(vectors), pairwise_term(vectors)], 1)
