"""The number times one learned vector for each slot."""

import torch
from torch import Tensor, nn

from .base import Encoder


class FieldVectors(nn.Module):
    def __init__(self, slots: int, dim: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.01 * torch.randn(slots, dim))

    def forward(self, numbers: Tensor) -> Tensor:
        return numbers.nan_to_num()[:, :, None] * self.vectors


class Field(Encoder):
    def module(self, slots: int, dim: int) -> nn.Module:
        return FieldVectors(slots, dim)
