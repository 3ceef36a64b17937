"""The core of a network maps a batch's inputs to a few terms of each task's logit. A learner trains a core.

This file has the two interfaces, and the linear core, which needs no torch. `deep.py` has the core of the other
built-in models, and `custom_core.py` that of a user's class.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from ...common.arrays import Float32Array
from ...featurizer import Batch
from ..models.linear import by_example, linear_gradient, linear_term
from ..models.shape import Shape
from .base_rate import BaseRate
from .last_layer import LastLayer
from .state import State
from .tasks import Supervision


class Inputs(NamedTuple):
    """A batch as a core takes it."""

    pooled: Float32Array
    """The stored vectors, as the pooled matrix of `batch`."""
    dense: Float32Array
    """(examples, dense features): made from counts and numbers, with no learned weights."""
    numbers: Float32Array
    """(examples, number slots): standardised, NaN where missing. Encoders with weights read them."""
    batch: Batch


class Core(Protocol):
    terms: int
    """For each task."""

    def __call__(self, inputs: Inputs) -> Float32Array:
        """Return (examples, terms * tasks)."""
        ...

    def learner(self, last_layer: LastLayer, base_rate: BaseRate, seed: int) -> "Learner": ...

    def soft_buckets(self) -> dict[int, Any]:
        """Return what the report draws of each slot under AutoDis, by the slot's index."""
        ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Learner(ABC):
    """Trains a core: `backward`, then `step`, for each batch. The defaults suit a core that has no weights."""

    ranks = 1
    """How many ranks each train a copy of the core on their share of every batch, to be averaged."""

    @abstractmethod
    def backward(self, inputs: Inputs, supervision: Supervision, term_gradients: Float32Array) -> Float32Array:
        """Return the summed loss's gradient by the pooled matrix.

        `term_gradients` is its gradient by the terms that the core predicted.
        """

    def step(self, *, undoable: bool = False) -> None:
        """Learn from the last `backward`. With `undoable`, first copy what the step will overwrite."""
        return

    def undo(self) -> None:
        """Go back to before the last `backward`. A step since then must have been undoable."""
        return

    def weights(self) -> list[Float32Array]:
        """Return the weights that ranks average, each flattened."""
        return []

    def load_weights(self, weights: Float32Array) -> None:
        """Take `weights()`, joined end to end."""
        return

    def statistics(self) -> State:
        """Return the statistics of the inputs that the layers keep."""
        return {}

    def load_statistics(self, statistics: State) -> None:
        return

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        """Call this after the core is restored. With an empty state, start afresh from the core's weights."""
        return

    def resume_state(self) -> State:
        return {}

    def restore_resume_state(self, state: State) -> None:
        return


class LinearCore:
    """Logistic regression. All its weights are in the store, so it has no state."""

    terms = 1

    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    def __call__(self, inputs: Inputs) -> Float32Array:
        return linear_term(by_example(inputs.pooled, self._shape), self._shape)

    def learner(self, last_layer: LastLayer, base_rate: BaseRate, seed: int) -> Learner:
        return LinearLearner(self._shape)

    def soft_buckets(self) -> dict[int, Any]:
        return {}

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass


class LinearLearner(Learner):
    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    def backward(self, inputs: Inputs, supervision: Supervision, term_gradients: Float32Array) -> Float32Array:
        return linear_gradient(term_gradients, self._shape)
