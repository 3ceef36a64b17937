"""The interface of a sparse optimizer."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.options import Options

Positive = Annotated[float, Field(ge=1e-18, le=1e18)]  # bounded so that its square still fits a float32
NotNegative = Annotated[float, Field(ge=0, le=1e18)]

HARMLESS_CHANGE = 1e30  # less than half the gap between the largest float32s, so adding it never gives infinity


class Optimizer(Options):
    """An optimizer's options, and its step. It holds no state: that is stored in each embedding row."""

    @abstractmethod
    def state_size(self, dim: int) -> int:
        """Return how many floats of optimizer state follow the `dim` weights of an embedding row."""

    @property
    def initial_state(self) -> float:
        """The value of every float of state in a new embedding row."""
        return 0.0

    def cannot_overflow(self, squared_norm: float) -> bool:
        """Whether finite rows surely stay finite, if the squares of all gradients add up to `squared_norm`."""
        return False

    @abstractmethod
    def step(self, floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array) -> None:
        """Take one step on each of N embedding rows, in place.

        Row i starts at `floats[offsets[i]]`. It has `dims[i]` weights, followed by its state. A row whose dim is 0 must
        be skipped. `gradients` is a C-contiguous (N, width) array, of which row i uses the first `dims[i]` columns.
        """
