"""What `dense = true` gives: the number, and ramps that together can draw any curve of it (Gorishniy et al., 2022)."""

import torch
from torch import Tensor

from .base import Encoder

_RAMPS = 8


class Ramps(Encoder):
    def columns(self, scores: Tensor) -> Tensor:
        middles = torch.linspace(-1.75, 1.75, _RAMPS, device=scores.device)
        ramps = ((scores[:, :, None] - middles) * 2).clamp(-0.5, 0.5)
        return torch.cat([scores / 2, ramps.flatten(1)], 1).nan_to_num()
