"""How the dense weights of a torch core learn.

Adam moves a working copy of the core's layers. The layers that predict are a moving average of the working copy, which
is less noisy. Buffers, such as an encoder's statistics or those of batch normalisation, are copied and not averaged.
"""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ...common.arrays import Float32Array
from ..models.shape import Shape
from .adam import Adam
from .base_rate import BaseRate
from .core import Inputs, Learner
from .last_layer import LastLayer
from .state import State
from .tasks import Supervision
from .tensors import load_tensors, to_array, to_state, to_tensor

LEARNING_RATE = 0.045  # before it is divided by the square root of the number of inputs
DECAY_EXAMPLES = 50_000  # from about here on, the rate falls as the square root of the examples seen
DECAY_FLOOR = 0.2
FULL_RATE_CLICKS = 48  # a batch that expects fewer clicks gets a lower rate
AVERAGE_EXAMPLES = 25_000  # about how many examples the moving average spans


class TorchLearner(Learner):
    """Owns the working copy and its optimizer. It writes the moving average into `averaged`."""

    def __init__(
        self, averaged: nn.Module, shape: Shape, device: torch.device, last_layer: LastLayer, base_rate: BaseRate
    ) -> None:
        self._shape = shape
        self._device = device
        self._last_layer = last_layer
        self._base_rate = base_rate
        self._averaged = averaged
        self._layers: Any = copy.deepcopy(averaged).train()
        self._parameters: list[Tensor] = list(self._layers.parameters())
        self._averaged_parameters: list[Tensor] = list(averaged.parameters())
        self._has_buffers = bool(list(averaged.buffers()))
        self._adam = Adam(self._parameters)
        self._examples = 0  # of the last `backward`
        self._undo_actions: list[Callable[[], None]] = []
        self._step_backup = _Backup([*self._parameters, *self._adam.tensors().values(), *self._averaged_parameters])

    def backward(self, inputs: Inputs, supervision: Supervision, term_gradients: Float32Array) -> Float32Array:
        """The working copy has terms of its own, so `term_gradients` is not used."""
        self._undo_actions = []
        if self._has_buffers:  # a forward pass changes them
            statistics = self.statistics()
            self._undo_actions.append(lambda: self.load_statistics(statistics))
        self._examples = len(inputs.batch)
        pooled = to_tensor(inputs.pooled, self._device).requires_grad_()
        self._backward_batch(pooled, inputs, supervision)
        return to_array(torch.zeros_like(pooled) if pooled.grad is None else pooled.grad)

    @abstractmethod
    def _backward_batch(self, pooled: Tensor, inputs: Inputs, supervision: Supervision) -> None:
        """Run the working copy on `pooled`, and then `_backward_terms`."""

    def _backward_terms(self, terms: Tensor, dense: Float32Array, supervision: Supervision) -> None:
        """Set each parameter's `grad` to the gradient of the summed loss."""
        for parameter in self._parameters:
            parameter.grad = None
        if terms.requires_grad:
            derivatives = self._last_layer.derivatives(dense, to_array(terms), supervision)
            # Passing the gradients to `backward` would make torch import sympy, which takes half a second.
            (terms * to_tensor(derivatives.term_gradients, self._device)).sum().backward()

    def step(self, *, undoable: bool = False) -> None:
        if self._parameters:
            if undoable:
                self._undo_actions.append(self._step_backup.take())
            self._descend(self._learning_rate(), undoable)
            self._update_average()
        self._copy_buffers()

    def _descend(self, learning_rate: float, undoable: bool) -> None:
        self._adam.step(learning_rate)

    def _learning_rate(self) -> float:
        decay = max(DECAY_FLOOR, (1 + self._base_rate.rows / DECAY_EXAMPLES) ** -0.5)
        # Adam takes steps of one size even on pure noise, so a batch with little evidence gets a smaller one.
        evidence = min(1, self._examples * self._last_layer.tasks.label_variance() / FULL_RATE_CLICKS)
        return LEARNING_RATE / math.sqrt(max(self._shape.flat, 64)) * decay * math.sqrt(evidence)

    @torch.no_grad()
    def _update_average(self) -> None:
        span = min(AVERAGE_EXAMPLES, self._base_rate.rows / 4)
        for average, latest in zip(self._averaged_parameters, self._parameters, strict=True):
            average.lerp_(latest, min(1, self.ranks * self._examples / span))

    def _copy_buffers(self) -> None:
        """They are listed afresh, because a module may replace a buffer instead of changing it."""
        if self._has_buffers:
            _copy(list(self._layers.buffers()), into=list(self._averaged.buffers()))

    def undo(self) -> None:
        while self._undo_actions:
            self._undo_actions.pop()()

    def weights(self) -> list[Float32Array]:
        return [to_array(each).reshape(-1) for each in (*self._parameters, *self._averaged_parameters)]

    @torch.no_grad()
    def load_weights(self, weights: Float32Array) -> None:
        parameters = [*self._parameters, *self._averaged_parameters]
        parts = torch.from_numpy(weights).split([each.numel() for each in parameters]) if parameters else []
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))

    def statistics(self) -> State:
        return to_state(dict(self._layers.named_buffers()))

    def load_statistics(self, statistics: State) -> None:
        load_tensors(dict(self._layers.named_buffers()), statistics)
        self._copy_buffers()

    def _saved(self, layers: nn.Module) -> dict[str, Tensor]:
        """Return the tensors of the layers that are saved, by name."""
        return layers.state_dict()

    def _tensors(self) -> dict[str, Tensor]:
        return {f"layers.{name}": each for name, each in self._saved(self._layers).items()} | self._adam.tensors()

    def state(self) -> State:
        return to_state(self._tensors())

    def restore(self, state: State) -> None:
        if state:
            load_tensors(self._tensors(), state)
            return
        _copy(list(self._saved(self._averaged).values()), into=list(self._saved(self._layers).values()))
        for moment in self._adam.tensors().values():
            moment.zero_()


class _Backup:
    """Room for one copy of some tensors, used again for each batch."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._tensors = tensors
        self._copies = [torch.empty_like(each) for each in tensors]

    def take(self) -> Callable[[], None]:
        """Copy the tensors, and return a function that puts the copy back."""
        _copy(self._tensors, into=self._copies)
        return lambda: _copy(self._copies, into=self._tensors)


@torch.no_grad()
def _copy(tensors: list[Tensor], *, into: list[Tensor]) -> None:
    for source, target in zip(tensors, into, strict=True):
        target.copy_(source)
