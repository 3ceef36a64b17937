"""What every model provides, and the terms that several have."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class Shape(NamedTuple):
    fields: int
    dim: int
    columns: int

    @property
    def flat(self) -> int:
        """The length of `flatten`'s rows."""
        return self.fields * self.dim + self.columns


class Model(nn.Module):
    """Maps (rows, fields, dim) vectors and (rows, columns) fixed features to (rows, terms) parts of the log-odds.

    The network around it adds the base rate and the wide part, and learns how far to trust each term.
    """

    terms: ClassVar[int]

    def __init__(self, shape: Shape) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor: ...


# Every field of a row gets the same gradient, so with many fields a plain sum would overshoot. Both terms are means.
LINEAR_SCALE = 5.0
PAIR_SCALE = 2.0
VECTOR_SCALE = 2.0


def linear(vectors: Tensor) -> Tensor:
    """The first coordinate of a vector is its FID's linear weight."""
    return vectors[:, :, 0].mean(1, keepdim=True) * LINEAR_SCALE


def pairs(vectors: Tensor) -> Tensor:
    """The dot products of all pairs of fields, over the other coordinates (Rendle, 2010)."""
    products = vectors.sum(1).square() - vectors.square().sum(1)
    return products[:, 1:].sum(1, keepdim=True) * (PAIR_SCALE / vectors.shape[1])


def flatten(vectors: Tensor, columns: Tensor) -> Tensor:
    return torch.cat([vectors.flatten(1) * VECTOR_SCALE, columns], 1)


def silent_output(inputs: int) -> nn.Linear:
    """Return a last layer that starts at zero, so that the first predictions are the base rate."""
    layer = nn.Linear(inputs, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
