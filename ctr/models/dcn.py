"""DCN-V2 (Wang et al., 2021), in its parallel form with low-rank cross layers."""

import torch
from torch import Tensor, nn

from ..network.core import Shape, linear
from .base import Model, flatten, silent_output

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
        self.cross_output = silent_output(shape.flat)
        self.deep = nn.Sequential(nn.Linear(shape.flat, HIDDEN), nn.ReLU(), silent_output(HIDDEN))

    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor:
        crossed = first = flatten(vectors, columns)
        for layer in self.crosses:
            crossed = torch.addcmul(crossed, first, layer(crossed))
        return torch.cat([linear(vectors), self.cross_output(crossed), self.deep(first)], 1)
