"""DeepFM (Guo et al., 2017): a factorization machine and an MLP over the same vectors."""

import torch
from torch import Tensor, nn

from .base import Model, flatten, pairwise_term, zero_output
from .linear import linear_term
from .shape import Shape

HIDDEN = 256  # in one pass over the data, one wide layer learns faster than two narrow ones


class DeepFm(Model):
    terms = 3

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.deep = nn.Sequential(nn.Linear(shape.flat, HIDDEN), nn.ReLU(), zero_output(HIDDEN))

    def forward(self, vectors: Tensor, dense: Tensor) -> Tensor:
        return torch.cat([linear_term(vectors), pairwise_term(vectors), self.deep(flatten(vectors, dense))], 1)
