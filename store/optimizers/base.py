"""What every optimizer provides."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field

from ...common.arrays import Float32Array, Int64Array
from ...common.options import Options

Positive = Annotated[float, Field(ge=1e-18, le=1e18)]  # its square is still a float32
NotNegative = Annotated[float, Field(ge=0, le=1e18)]


class Optimizer(Options):
    @abstractmethod
    def state_size(self, dim: int) -> int:
        """Return how many floats of state follow a row's `dim` weights."""

    @property
    def initial_state(self) -> float:
        """The value of every state float in a new row."""
        return 0.0

    @abstractmethod
    def step(self, floats: Float32Array, offsets: Int64Array, dims: Int64Array, gradients: Float32Array) -> None:
        """Step in place. Row i has `dims[i]` weights at `offsets[i]`, then its state; skip it if `dims[i]` is 0.

        `gradients` are contiguous.
        """
