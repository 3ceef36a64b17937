"""What every encoder of numbers in the model provides."""

from typing import TYPE_CHECKING

from ...common.arrays import Float32Array
from ...common.options import Options

if TYPE_CHECKING:
    from torch import nn


class Encoder(Options):
    """An encoder's options. It is given all its slots at once: (rows, slots) standard scores, NaN where missing."""

    def columns(self, scores: Float32Array) -> Float32Array:
        """Return fixed features, (rows, any), for the wide part and the deep part alike. NaN will count as 0."""
        return scores[:, :0]

    def module(self, slots: int, dim: int) -> "nn.Module | None":
        """Return a module that gives (rows, slots, dim), which is added to the slots' stored vectors."""
        return None
