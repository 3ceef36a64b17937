"""The core of a network maps a batch's inputs to a few terms of the logit. A learner trains a core.

This file has the two interfaces, and the linear core, which needs no torch. `deep.py` has the core in torch.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from ...common.arrays import Float32Array
from ..models.linear import linear_term, write_linear_gradient
from .base_rate import BaseRate
from .newton import NewtonLayer
from .state import State


class Inputs(NamedTuple):
    """A batch as a core takes it, in NumPy or torch."""

    vectors: Any
    """(examples, slots, dim): the stored vectors, pooled."""
    dense: Any
    """(examples, dense features): made from counts and numbers, with no learned weights."""
    numbers: Any
    """(examples, number slots): standardised, NaN where missing. Encoders with weights read them."""


class Core(Protocol):
    terms: int

    def __call__(self, inputs: Inputs) -> Float32Array:
        """Return (examples, terms)."""
        ...

    def learner(self, last_layer: NewtonLayer, base_rate: BaseRate, seed: int) -> "Learner": ...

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
    def backward(
        self,
        inputs: Inputs,
        labels: Float32Array,
        weights: Float32Array,
        logit_gradients: Float32Array,
        vector_gradients: Float32Array,
    ) -> None:
        """Write the summed loss's gradient by the vectors into `vector_gradients`, which holds zeros.

        `logit_gradients` is its gradient by the logits that the core predicted.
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
        """Return the statistics of the inputs that the encoders keep."""
        return {}

    def load_statistics(self, statistics: State) -> None:
        return

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        return

    def resume_state(self) -> State:
        return {}

    def restore_resume_state(self, state: State) -> None:
        return


class LinearCore:
    """Logistic regression. All its weights are in the store, so it has no state."""

    terms = 1

    def __call__(self, inputs: Inputs) -> Float32Array:
        return linear_term(inputs.vectors)

    def learner(self, last_layer: NewtonLayer, base_rate: BaseRate, seed: int) -> Learner:
        return LinearLearner(last_layer)

    def soft_buckets(self) -> dict[int, Any]:
        return {}

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass


class LinearLearner(Learner):
    def __init__(self, last_layer: NewtonLayer) -> None:
        self._last_layer = last_layer

    def backward(
        self,
        inputs: Inputs,
        labels: Float32Array,
        weights: Float32Array,
        logit_gradients: Float32Array,
        vector_gradients: Float32Array,
    ) -> None:
        write_linear_gradient(logit_gradients * self._last_layer.term_weights[0], vector_gradients)
