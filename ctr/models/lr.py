"""Logistic regression, for when an encoder has weights. Otherwise `LinearCore` does it without torch."""

from torch import Tensor

from ..network.core import linear
from .base import Model


class LogisticRegression(Model):
    terms = 1

    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor:
        return linear(vectors)
