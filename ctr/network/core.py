"""The core of a network: what turns a batch's vectors into terms of the log-odds. The linear one needs no torch."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ...common.arrays import Float32Array
from .newton import Wide
from .signals import BaseRate

# Every field of a row gets the same gradient, so with many fields a plain sum would overshoot. The term is a mean.
LINEAR_SCALE = 5.0

State = dict[str, np.ndarray]


class Shape(NamedTuple):
    fields: int
    dim: int
    columns: int

    @property
    def flat(self) -> int:
        """The length of a row's vectors and columns, end to end."""
        return self.fields * self.dim + self.columns


class Inputs(NamedTuple):
    """(rows, fields, dim) stored vectors; (rows, columns) fixed features; (rows, numbers) standard scores."""

    vectors: Any
    columns: Any
    scores: Any


class Core(Protocol):
    terms: int

    def __call__(self, inputs: Inputs) -> Float32Array:
        """Return (rows, terms)."""
        ...

    def learner(self, wide: Wide, base_rate: BaseRate, seed: int) -> "Learner": ...

    def soft_buckets(self) -> dict[int, Any]: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Learner(Protocol):
    def backward(
        self, inputs: Inputs, labels: Float32Array, weights: Float32Array, slopes: Float32Array, into: Float32Array
    ) -> None:
        """Write the gradient of the summed loss by the vectors `into` zeros. `slopes` are that by the log-odds."""

    def step(self) -> None:
        """Learn from the last `backward`."""

    def resume_state(self) -> State: ...

    def restore_resume_state(self, state: State) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def linear(vectors: Any) -> Any:
    """The first coordinate of a vector, in NumPy or torch, is its FID's linear weight."""
    return vectors[:, :, 0].sum(1)[:, None] * (LINEAR_SCALE / vectors.shape[1])


class LinearCore:
    """It has no weights of its own, so it is its own learner."""

    terms = 1

    def __call__(self, inputs: Inputs) -> Float32Array:
        return linear(inputs.vectors)

    def learner(self, wide: Wide, base_rate: BaseRate, seed: int) -> Learner:
        self._wide = wide
        return self

    def backward(
        self, inputs: Inputs, labels: Float32Array, weights: Float32Array, slopes: Float32Array, into: Float32Array
    ) -> None:
        into[:, :, 0].T[:] = slopes * (self._wide.weights[-1] * LINEAR_SCALE / into.shape[1])

    def step(self) -> None:
        pass

    def resume_state(self) -> State:
        return {}

    def restore_resume_state(self, state: State) -> None:
        pass

    def soft_buckets(self) -> dict[int, Any]:
        return {}

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass


def prefixed(prefix: str, state: State) -> State:
    return {prefix + name: array for name, array in state.items()}


def under(prefix: str, state: State) -> State:
    return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}
