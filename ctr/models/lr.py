"""Logistic regression."""

from torch import Tensor

from .base import Model, linear


class LogisticRegression(Model):
    terms = 1

    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor:
        return linear(vectors)
