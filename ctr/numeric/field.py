"""The number times one learned vector per field."""

import torch
from torch import Tensor, nn

from .base import Encoder


class FieldVectors(nn.Module):
    def __init__(self, fields: int, dim: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.01 * torch.randn(fields, dim))

    def forward(self, scores: Tensor) -> Tensor:
        return scores.nan_to_num()[:, :, None] * self.vectors


class Field(Encoder):
    def module(self, slots: int, dim: int) -> nn.Module:
        return FieldVectors(slots, dim)
