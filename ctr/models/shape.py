"""The sizes that a model is built for."""

from typing import NamedTuple


class Shape(NamedTuple):
    """An example has `slots` vectors of `dim` floats, `dense` dense features, and `numbers` numbers to encode."""

    slots: int
    dim: int
    dense: int
    numbers: int

    @property
    def flat(self) -> int:
        """The length of an example's vectors and dense features, end to end."""
        return self.slots * self.dim + self.dense
