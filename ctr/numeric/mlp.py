"""One vector for all numbers, from DLRM's bottom MLP (Naumov et al., 2019)."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from .base import Encoder


class BottomMlp(nn.Module):
    """The one vector goes to the first slot, and the other slots get zeros."""

    def __init__(self, slots: int, dim: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(slots, hidden), nn.ReLU(), nn.Linear(hidden, dim))

    def forward(self, numbers: Tensor) -> Tensor:
        return nn.functional.pad(self.layers(numbers.nan_to_num())[:, None], (0, 0, 0, numbers.shape[1] - 1))


class Mlp(Encoder):
    hidden: Annotated[int, Field(ge=1, le=4096)] = 64

    def module(self, slots: int, dim: int) -> nn.Module:
        return BottomMlp(slots, dim, self.hidden)
