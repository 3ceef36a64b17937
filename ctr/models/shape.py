"""The sizes that a model is built for."""

from typing import NamedTuple


class Attended(NamedTuple):
    """The positions, among a batch's slots, of a sequence and of the candidate that attends over it."""

    sequence: int
    candidate: int


class Shape(NamedTuple):
    """An example has `slots` vectors of `dim` floats, `dense` dense features, and `numbers` numbers to encode."""

    slots: int
    dim: int
    dense: int
    numbers: int
    tasks: int = 1
    attended: tuple[Attended, ...] = ()
    thinned: range = range(0)
    """Of the dense features before `thinned.stop`, a model's layers read only these."""

    @property
    def vectors(self) -> int:
        """How many vectors a model reads of an example: one for each slot, and one more for each attended sequence."""
        return self.slots + len(self.attended)

    @property
    def flat(self) -> int:
        """The length of an example's vectors and of the dense features that the layers read, end to end."""
        return self.vectors * self.dim + len(self.thinned) + self.dense - self.thinned.stop
