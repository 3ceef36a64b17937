"""How the dense weights of a torch core learn.

Adam moves a working copy of the core's layers. For each batch it takes two steps: one on the batch, and one on as many
examples from the replay buffer. The layers that predict are a moving average of the working copy, which is less noisy.
"""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ...common.arrays import Float32Array
from ..models.shape import Shape
from .adam import Adam
from .base_rate import BaseRate
from .core import Inputs, Learner
from .newton import NewtonLayer
from .replay import Replay
from .state import State
from .tensors import load_tensors, to_array, to_state, to_tensor

LEARNING_RATE = 0.045  # before it is divided by the square root of the number of inputs
DECAY_EXAMPLES = 50_000  # from about here on, the rate falls as the square root of the examples seen
DECAY_FLOOR = 0.2
FULL_RATE_CLICKS = 48  # a batch that expects fewer clicks gets a lower rate
AVERAGE_EXAMPLES = 25_000  # about how many examples the moving average spans


class DeepLearner(Learner):
    """Owns the working copy, its optimizer and the replay buffer. It writes the moving average into `averaged`."""

    def __init__(
        self,
        averaged: nn.Module,
        shape: Shape,
        device: torch.device,
        last_layer: NewtonLayer,
        base_rate: BaseRate,
        seed: int,
    ) -> None:
        self._shape = shape
        self._device = device
        self._last_layer = last_layer
        self._base_rate = base_rate
        self._layers = copy.deepcopy(averaged).train()
        self._parameters: list[Tensor] = list(self._layers.parameters())
        self._buffers = list(self._layers.buffers())
        self._averaged_parameters: list[Tensor] = list(averaged.parameters())
        self._averaged_buffers = list(averaged.buffers())
        self._adam = Adam(self._parameters)

        self._batch: list[Tensor] = []  # of the last `backward`: the three inputs, the labels and the weights
        self._replay = Replay([(shape.slots, shape.dim), (shape.dense,), (shape.numbers,), (), ()], device, seed)
        self._undo_actions: list[Callable[[], None]] = []

        # A forward pass changes the buffers, which are the encoders' statistics. A step changes all the rest.
        stepped = [*self._parameters, *self._adam.tensors().values(), *self._averaged_parameters]
        self._backward_backup = _Backup(self._buffers)
        self._step_backup = _Backup([*stepped, *self._averaged_buffers])

    def backward(
        self,
        inputs: Inputs,
        labels: Float32Array,
        weights: Float32Array,
        logit_gradients: Float32Array,
        vector_gradients: Float32Array,
    ) -> None:
        """The working copy has logits of its own, so `logit_gradients` is not used."""
        self._undo_actions = [self._backward_backup.take()]
        self._batch = [to_tensor(each, self._device) for each in (*inputs, labels, weights)]
        vectors = self._batch[0].requires_grad_()
        self._backward(*self._batch)
        assert vectors.grad is not None
        torch.from_numpy(vector_gradients).copy_(vectors.grad)

    def _backward(self, vectors: Tensor, dense: Tensor, numbers: Tensor, labels: Tensor, weights: Tensor) -> None:
        """Set each parameter's `grad` to the gradient of these examples' summed loss."""
        for parameter in self._parameters:
            parameter.grad = None
        terms = self._layers(Inputs(vectors, dense, numbers))
        derivatives = self._last_layer.derivatives(*map(to_array, (dense, terms, labels, weights)))
        term_gradients = derivatives.gradients[:, None] * self._last_layer.term_weights
        terms.backward(to_tensor(term_gradients, self._device))

    def step(self, *, undoable: bool = False) -> None:
        if not self._parameters:
            return
        count = len(self._batch[0])
        if undoable:
            self._undo_actions += [self._step_backup.take(), self._replay.checkpoint(count)]
        learning_rate = self._learning_rate(count)
        self._adam.step(learning_rate)

        self._replay.add(self._batch)
        # Averaging the ranks' copies also averages their replay steps, so half as many examples make one as steady.
        replayed = count if self.ranks == 1 else math.ceil(count / 2)
        self._backward(*self._replay.sample(replayed))
        self._adam.step(learning_rate)
        self._update_average(count)

    def _learning_rate(self, count: int) -> float:
        decay = max(DECAY_FLOOR, (1 + self._base_rate.rows / DECAY_EXAMPLES) ** -0.5)
        # Adam takes steps of one size even on pure noise, so a batch with little evidence gets a smaller one.
        click_rate = self._base_rate.rate
        evidence = min(1, count * click_rate * (1 - click_rate) / FULL_RATE_CLICKS)
        return LEARNING_RATE / math.sqrt(max(self._shape.flat, 64)) * decay * math.sqrt(evidence)

    @torch.no_grad()
    def _update_average(self, count: int) -> None:
        span = min(AVERAGE_EXAMPLES, self._base_rate.rows / 4)
        for average, latest in zip(self._averaged_parameters, self._parameters, strict=True):
            average.lerp_(latest, min(1, self.ranks * count / span))
        _copy(self._buffers, into=self._averaged_buffers)

    def undo(self) -> None:
        while self._undo_actions:
            self._undo_actions.pop()()

    def weights(self) -> list[Float32Array]:
        return [to_array(each).reshape(-1) for each in (*self._parameters, *self._averaged_parameters)]

    @torch.no_grad()
    def load_weights(self, weights: Float32Array) -> None:
        parameters = [*self._parameters, *self._averaged_parameters]
        parts = torch.from_numpy(weights).split([each.numel() for each in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))

    def statistics(self) -> State:
        return to_state(dict(self._layers.named_buffers()))

    def load_statistics(self, statistics: State) -> None:
        load_tensors(dict(self._layers.named_buffers()), statistics)
        _copy(self._buffers, into=self._averaged_buffers)

    def _tensors(self) -> dict[str, Tensor]:
        layers = {f"layers.{name}": tensor for name, tensor in self._layers.state_dict().items()}
        return layers | self._adam.tensors()

    def state(self) -> State:
        return to_state(self._tensors())

    def restore(self, state: State) -> None:
        load_tensors(self._tensors(), state)

    def resume_state(self) -> State:
        return self._replay.state()

    def restore_resume_state(self, state: State) -> None:
        self._replay.restore(state)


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
