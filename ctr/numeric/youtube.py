"""x^2, x and sqrt x of a number scaled to [0, 1] (Covington et al., RecSys 2016)."""

import torch
from torch import Tensor

from .base import Encoder


class YouTube(Encoder):
    def columns(self, scores: Tensor) -> Tensor:
        share = torch.special.ndtr(scores)
        return torch.cat([share.square() - 1 / 3, share - 1 / 2, share.sqrt() - 2 / 3], 1).nan_to_num()
