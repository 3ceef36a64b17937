"""One vector for all numbers, from DLRM's bottom MLP (Naumov et al., 2019)."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from .base import Encoder


class BottomMlp(nn.Module):
    """The vector stands in the first field; the others get zeros."""

    def __init__(self, fields: int, dim: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(fields, hidden), nn.ReLU(), nn.Linear(hidden, dim))

    def forward(self, scores: Tensor) -> Tensor:
        return nn.functional.pad(self.layers(scores.nan_to_num())[:, None], (0, 0, 0, scores.shape[1] - 1))


class Mlp(Encoder):
    hidden: Annotated[int, Field(ge=1, le=4096)] = 64

    def module(self, slots: int, dim: int) -> nn.Module:
        return BottomMlp(slots, dim, self.hidden)
