"""DeepFM (Guo et al., 2017): a factorization machine and an MLP over the same vectors."""

from .arrays import Array, concatenate
from .base import Mlp, Model, PairwiseTerm, flatten
from .linear import linear_term
from .shape import Shape

HIDDEN = 256  # in one pass over the data, one wide layer learns faster than two narrow ones


class DeepFm(Model):
    terms = 3

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.deep = Mlp(shape, HIDDEN)
        self.pairs = PairwiseTerm(shape)

    def forward(self, vectors: Array, dense: Array) -> Array:
        deep = self.deep(flatten(vectors, dense, self.shape))
        return concatenate([linear_term(vectors, self.shape), self.pairs(vectors), deep])
