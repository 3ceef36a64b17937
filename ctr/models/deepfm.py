"""DeepFM (Guo et al., 2017): a factorization machine and an MLP over the same vectors."""

import torch
from torch import Tensor, nn

from ..network.core import Shape, linear
from .base import Model, flatten, pairs, silent_output

HIDDEN = 256  # in one pass over the data, one wide layer learns faster than two narrow ones


class DeepFm(Model):
    terms = 3

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.deep = nn.Sequential(nn.Linear(shape.flat, HIDDEN), nn.ReLU(), silent_output(HIDDEN))

    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor:
        return torch.cat([linear(vectors), pairs(vectors), self.deep(flatten(vectors, columns))], 1)
