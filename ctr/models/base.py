"""What every model provides, and the terms that several have."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..network.core import Shape


class Model(nn.Module):
    """Maps (rows, fields, dim) vectors and (rows, columns) fixed features to (rows, terms) parts of the log-odds.

    The network around it adds the base rate and the wide part, and learns how far to trust each term.
    """

    terms: ClassVar[int]

    def __init__(self, shape: Shape) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, vectors: Tensor, columns: Tensor) -> Tensor: ...


PAIR_SCALE = 2.0  # of a mean over the fields, as the linear term is
VECTOR_SCALE = 2.0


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
