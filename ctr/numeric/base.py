"""What every encoder of numbers in the model provides."""

from typing import TYPE_CHECKING

from ...common.arrays import Float32Array
from ...common.options import Options

if TYPE_CHECKING:
    from torch import nn


class Encoder(Options):
    """An encoder, whose fields are its options in the spec.

    It is given all its slots at once: (examples, slots) standardised numbers, NaN where missing.
    """

    def dense_features(self, numbers: Float32Array) -> Float32Array:
        """Return (examples, any) features, which both the model and the last layer read. NaN will count as 0."""
        return numbers[:, :0]

    def module(self, slots: int, dim: int) -> "nn.Module | None":
        """Return a module that gives (examples, slots, dim), to be added to the slots' stored vectors; or None."""
        return None
