"""The encoders of numbers that have weights, as one torch module."""

from typing import Any

import torch
from torch import Tensor, nn

from ..numeric.autodis import AutoDis
from ..numeric.groups import EncoderGroup


class Encoders(nn.ModuleList):
    """Holds a module for each of `groups`."""

    def __init__(self, groups: list[EncoderGroup], dim: int) -> None:
        super().__init__()
        self.groups: list[EncoderGroup] = []
        for group in groups:
            module = group.encoder.module(len(group.slots), dim)
            if module is not None:
                self.append(module)
                self.groups.append(group)

    def encode(self, numbers: Tensor) -> list[tuple[list[int], Tensor]]:
        """Return each group's slots, and the (examples, slots, dim) to add to their vectors."""
        return [(group.slots, each(numbers[:, group.numbers])) for each, group in zip(self, self.groups, strict=True)]

    @torch.no_grad()
    def soft_buckets(self) -> dict[int, Any]:
        """Return, for each slot under AutoDis, a grid of standardised numbers and each bucket's share at them."""
        curves = {}
        for module, group in zip(self, self.groups, strict=True):
            if isinstance(module, AutoDis):
                grid = torch.linspace(-3, 3, 61, device=module.slopes.device)
                shares = module.soft_buckets(grid[:, None].expand(-1, len(group.slots)))
                for index, slot in enumerate(group.slots):
                    curves[slot] = (grid.cpu().numpy(), shares[:, index].T.cpu().numpy())
        return curves
