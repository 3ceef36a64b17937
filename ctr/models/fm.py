"""A factorization machine (Rendle, 2010)."""

from .arrays import Array, concatenate
from .base import Model, PairwiseTerm
from .linear import linear_term
from .shape import Shape


class FactorizationMachine(Model):
    terms = 2

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.pairs = PairwiseTerm(shape)

    def forward(self, vectors: Array, dense: Array) -> Array:
        return concatenate([linear_term(vectors, self.shape), self.pairs(vectors)])
