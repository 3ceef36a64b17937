"""Logistic regression in torch, for when an encoder of numbers has weights. Otherwise it runs as `LinearCore`."""

from torch import Tensor

from .base import Model
from .linear import linear_term


class LogisticRegression(Model):
    terms = 1

    def forward(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return linear_term(vectors)
