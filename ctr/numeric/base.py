"""What every encoder of numbers in the model provides."""

from torch import Tensor, nn

from ...featurizer.options import Options


class Encoder(Options):
    """An encoder's options. It is given all its slots at once: (rows, slots) standard scores, NaN where missing."""

    def columns(self, scores: Tensor) -> Tensor:
        """Return fixed features, (rows, any), for the wide part and the deep part alike."""
        return scores[:, :0]

    def module(self, slots: int, dim: int) -> nn.Module | None:
        """Return a module that gives (rows, slots, dim), which is added to the slots' stored vectors."""
        return None
