"""The normalised number itself."""

from torch import Tensor

from .base import Encoder


class Raw(Encoder):
    def columns(self, scores: Tensor) -> Tensor:
        return scores.nan_to_num() / 2
