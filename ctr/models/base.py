"""What every model provides, and the parts that several share."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from .shape import Shape

PAIR_SCALE = 2.0  # the pairwise term is this times a mean over the slots, like the linear term
VECTOR_SCALE = 2.0  # of the vectors against the dense features, where a layer reads both


class Model(nn.Module):
    """Maps (examples, slots, dim) vectors and (examples, dense) features to (examples, terms) parts of the logit.

    The network's last layer learns a weight for each term, and adds them to the base rate.
    """

    terms: ClassVar[int]

    def __init__(self, shape: Shape) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, vectors: Tensor, dense: Tensor) -> Tensor: ...


def pairwise_term(vectors: Tensor) -> Tensor:
    """Sum the dot products of all pairs of slots (Rendle, 2010). The first coordinate is left to the linear term."""
    products = vectors.sum(1).square() - vectors.square().sum(1)
    return products[:, 1:].sum(1, keepdim=True) * (PAIR_SCALE / vectors.shape[1])


def flatten(vectors: Tensor, dense: Tensor) -> Tensor:
    """Return (examples, `Shape.flat`)."""
    return torch.cat([vectors.flatten(1) * VECTOR_SCALE, dense], 1)


def zero_output(inputs: int) -> nn.Linear:
    """Return an output layer whose weights start at zero, so that the first predictions are the base rate."""
    layer = nn.Linear(inputs, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
