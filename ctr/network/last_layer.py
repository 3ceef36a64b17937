"""The last layer turns the dense features and the core's terms into each task's logit.

Behind a built-in model it is a regression for each task, which learns by Newton's method (`newton.py`):

    logit = base rate's logit + dense . dense weights + bias + terms . term weights

Newton's method is costly for each input, so a task reads only the shows, the numbers, and its own count features and
terms. Those of the other tasks reach it through the core.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Float64Array, Int64Array
from .newton import Examples, NewtonLayer, weighted_sums
from .state import State, prefixed, under
from .tasks import Supervision, Tasks


class Derivatives(NamedTuple):
    """The last layer's inputs, and the derivatives of each example's loss."""

    dense: Float32Array
    terms: Float32Array
    gradients: Float32Array
    """(examples, tasks): by the logits."""
    hessians: Float32Array
    term_gradients: Float32Array
    """Shaped like `terms`."""


class LastLayer(ABC):
    """The defaults suit a layer that has no weights."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks

    @abstractmethod
    def outputs(self, dense: Float32Array, terms: Float32Array) -> Float64Array:
        """Return (examples, tasks) probabilities and values."""

    @abstractmethod
    def derivatives(self, dense: Float32Array, terms: Float32Array, supervision: Supervision) -> Derivatives:
        """Nothing is learned."""

    def learn(self, derivatives: Derivatives, labelled: np.ndarray) -> None:
        """`labelled` is (examples, tasks), and False where a label is missing."""
        return

    def weights(self) -> State:
        """Return the live weights. The names are part of the published format."""
        return {}

    def hessians(self) -> State:
        """Return the live Hessians, which only learning needs."""
        return {}

    def resume_state(self) -> State:
        return {}

    def restore_resume_state(self, state: State) -> None:
        return


class NewtonHeads(LastLayer):
    """Owns a `NewtonLayer` for each task.

    All inputs are numbered in one line: the dense features, the constant 1, and the terms. `columns[task]` has the
    numbers of those that the task reads, in the order of its layer's weights.

    `counts` is `CountFeatures.shape`. The count features are the first of the dense features.
    """

    def __init__(self, tasks: Tasks, dense: int, terms: int, counts: tuple[int, int, int]) -> None:
        super().__init__(tasks)
        self._dense = dense
        self._terms = terms
        self._counts_per_task = counts[1] * counts[2]
        count_columns = np.arange(np.prod(counts)).reshape(counts)
        number_columns = np.arange(count_columns.size, dense)
        term_columns = dense + 1 + np.arange(terms * len(tasks)).reshape(terms, len(tasks))
        self.columns: list[Int64Array] = []
        self.layers: list[NewtonLayer] = []
        for task, base_rate in enumerate(tasks.base_rates):
            own_dense = np.concatenate([count_columns[[0, 1 + task]].ravel(), number_columns])
            self.columns.append(np.concatenate([own_dense, [dense], term_columns[:, task]]))
            self.layers.append(NewtonLayer(len(own_dense), terms, base_rate))

    def _matrix(self) -> Float32Array:
        """Return all weights as (tasks, inputs), with the base rates added to the biases."""
        matrix = np.zeros((len(self.layers), self._dense + 1 + self._terms * len(self.layers)), np.float32)
        for line, columns, layer, base in zip(matrix, self.columns, self.layers, self.tasks.base_rates, strict=True):
            line[columns] = layer.weights
            line[self._dense] += base.logit
        return matrix

    def _logits(self, matrix: Float32Array, dense: Float32Array, terms: Float32Array) -> Float32Array:
        logits = np.empty((len(terms), len(matrix)), np.float32)
        for task, line in enumerate(matrix):
            logits[:, task] = weighted_sums(line, dense, terms)
        return logits

    def outputs(self, dense: Float32Array, terms: Float32Array) -> Float64Array:
        return self.tasks.outputs(self._logits(self._matrix(), dense, terms))

    def derivatives(self, dense: Float32Array, terms: Float32Array, supervision: Supervision) -> Derivatives:
        matrix = self._matrix()
        gradients, hessians = self.tasks.derivatives(self._logits(matrix, dense, terms), supervision)
        return Derivatives(dense, terms, gradients, hessians, gradients @ matrix[:, self._dense + 1 :])

    def learn(self, derivatives: Derivatives, labelled: np.ndarray) -> None:
        dense, terms, gradients, hessians, _ = derivatives
        is_complete = labelled.all()
        for task, layer in enumerate(self.layers):
            own_terms = terms[:, task :: len(self.layers)]
            parts = [self._own_dense(dense, task), own_terms, gradients[:, task], hessians[:, task]]
            if not is_complete:
                parts = [part[labelled[:, task]] for part in parts]
            if len(parts[0]):
                layer.learn(Examples(*map(np.ascontiguousarray, parts)))

    def _own_dense(self, dense: Float32Array, task: int) -> Float32Array:
        """Return the task's `columns` of the dense features. Joining slices is much faster than indexing."""
        tasks = len(self.layers)
        if tasks == 1:
            return dense
        width = self._counts_per_task
        own_counts = dense[:, (1 + task) * width : (2 + task) * width]
        return np.concatenate([dense[:, :width], own_counts, dense[:, (1 + tasks) * width :]], 1)

    def _named(self) -> list[tuple[str, NewtonLayer]]:
        """Return each layer with the prefix of its arrays' names. The first has none, as in a model of one task."""
        return [(f"{task}." if task else "", layer) for task, layer in enumerate(self.layers)]

    def weights(self) -> State:
        return {f"wide.{prefix}weights": layer.weights for prefix, layer in self._named()}

    def hessians(self) -> State:
        return {f"wide.{prefix}curvature": layer.hessian for prefix, layer in self._named()}

    def resume_state(self) -> State:
        state: State = {}
        for prefix, layer in self._named():
            state |= prefixed(prefix, layer.resume_state())
        return state

    def restore_resume_state(self, state: State) -> None:
        for prefix, layer in self._named():
            layer.restore_resume_state(under(prefix, state))


class PlainOutputs(LastLayer):
    """Behind a user's model, whose one term for each task is already the log-odds or the value."""

    def _logits(self, terms: Float32Array) -> Float64Array:
        logits = terms.astype(np.float64)
        for task, base in self.tasks.base_values.items():
            logits[:, task] = (logits[:, task] - base.mean) * (2 / base.deviation)
        return logits

    def outputs(self, dense: Float32Array, terms: Float32Array) -> Float64Array:
        return self.tasks.outputs(self._logits(terms))

    def derivatives(self, dense: Float32Array, terms: Float32Array, supervision: Supervision) -> Derivatives:
        gradients, hessians = self.tasks.derivatives(self._logits(terms).astype(np.float32), supervision)
        term_gradients = gradients.copy()
        for task, base in self.tasks.base_values.items():
            # Labels that hardly vary must not drown the other tasks.
            term_gradients[:, task] *= 2 / max(base.deviation, 1)
        return Derivatives(dense, terms, gradients, hessians, term_gradients)
