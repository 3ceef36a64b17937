"""DCN-V2 (Wang et al., 2021), in its parallel form with low-rank cross layers."""

from torch import nn

from .arrays import Array, add_product, concatenate, linear
from .base import Mlp, Model, flatten, zero_output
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
        self.cross_output = zero_output(shape.flat, shape.tasks)
        self.deep = Mlp(shape, HIDDEN)

    def forward(self, vectors: Array, dense: Array) -> Array:
        first = flatten(vectors, dense, self.shape)
        crossed = first
        for layer in self.crosses:
            narrow, widen = layer.children()
            crossed = add_product(crossed, first, linear(widen, linear(narrow, crossed)))
        return concatenate([linear_term(vectors, self.shape), linear(self.cross_output, crossed), self.deep(first)])
