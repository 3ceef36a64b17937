"""DCN-V2 (Wang et al., 2021), in its parallel form with low-rank cross layers."""

import torch
from torch import Tensor, nn

from .base import Model, flatten, zero_output
from .linear import linear_term
from .shape import Shape

LAYERS = 2
RANK = 32
HIDDEN = 128


class DeepCross(Model):
    terms = 3

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.crosses = nn.ModuleList(
            nn.Sequential(nn.Linear(shape.flat, RANK, bias=False), nn.Linear(RANK, shape.flat)) for _ in range(LAYERS)
        )
        self.cross_output = zero_output(shape.flat)
        self.deep = nn.Sequential(nn.Linear(shape.flat, HIDDEN), nn.ReLU(), zero_output(HIDDEN))

    def forward(self, vectors: Tensor, dense: Tensor) -> Tensor:
        first = flatten(vectors, dense)
        crossed = first
        for layer in self.crosses:
            crossed = torch.addcmul(crossed, first, layer(crossed))
        return torch.cat([linear_term(vectors), self.cross_output(crossed), self.deep(first)], 1)
