"""What every model provides, and the parts that several share."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import nn

from ...featurizer import Batch
from .arrays import Array, concatenate, contiguous, like, linear, relu
from .linear import by_example
from .shape import Shape

PAIR_SCALE = 2.0  # the pairwise term is this times a mean over the slots, like the linear term
VECTOR_SCALE = 2.0  # of the vectors against the dense features, where a layer reads both


class Model(nn.Module):
    """Maps vectors and dense features to `terms` parts of each task's logit, in NumPy or torch (see `arrays.py`).

    The tasks share all layers but those that give the terms. The network's last layer learns a weight for each term,
    and adds them to the base rate.
    """

    terms: ClassVar[int]

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def gather(self, pooled: Array, batch: Batch) -> Array:
        """Turn a batch's pooled matrix into (examples, `Shape.vectors`, dim). The replay buffer keeps the result."""
        return contiguous(by_example(pooled, self.shape))

    @abstractmethod
    def forward(self, vectors: Array, dense: Array) -> Array:
        """Return (examples, terms * tasks): the first term of every task, then the second, and so on."""


class PairwiseTerm(nn.Module):
    """Sums the dot products of all pairs of slots (Rendle, 2010). The first coordinate is left to the linear term.

    With several tasks, each has its own weight for each coordinate.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(shape.dim - 1, shape.tasks)) if shape.tasks > 1 else None

    def forward(self, vectors: Array) -> Array:
        products = (vectors.sum(1) ** 2 - (vectors**2).sum(1))[:, 1:]
        term = products.sum(1)[:, None] if self.weights is None else products @ like(self.weights, products)
        return term * (PAIR_SCALE / vectors.shape[1])


class Mlp(nn.Sequential):
    """One hidden layer, and an output for each task."""

    def __init__(self, shape: Shape, hidden: int) -> None:
        super().__init__(nn.Linear(shape.flat, hidden), nn.ReLU(), zero_output(hidden, shape.tasks))

    def forward(self, input: Array) -> Array:
        hidden, _, output = self
        return linear(output, relu(linear(hidden, input)))


def flatten(vectors: Array, dense: Array, shape: Shape) -> Array:
    """Return (examples, `Shape.flat`)."""
    thinned = shape.thinned
    read = [dense[:, thinned.start : thinned.stop : thinned.step], dense[:, thinned.stop :]] if thinned else [dense]
    return concatenate([vectors.reshape(len(vectors), -1) * VECTOR_SCALE, *read])


def zero_output(inputs: int, outputs: int) -> nn.Linear:
    """Return an output layer whose weights start at zero, so that the first predictions are the base rate."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
