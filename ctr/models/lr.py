"""Logistic regression in torch, for when an encoder of numbers has weights. Otherwise it runs as `LinearCore`."""

from .arrays import Array
from .base import Model
from .linear import linear_term


class LogisticRegression(Model):
    terms = 1

    def forward(self, vectors: Array, dense: Array) -> Array:
        return linear_term(vectors, self.shape)
