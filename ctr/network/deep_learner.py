"""How a built-in model learns: for each batch, one step on the batch, and one on as many from the replay buffer.

The buffer keeps an example's vectors as `Model.gather` gave them. So attention learns from the batch alone, and a long
history takes no room in the buffer.
"""

import math

import torch
from torch import Tensor, nn

from ..models.shape import Shape
from .base_rate import BaseRate
from .core import Inputs
from .last_layer import LastLayer
from .replay import Replay
from .state import State
from .tasks import Supervision
from .tensors import to_array, to_tensor
from .torch_learner import TorchLearner


class DeepLearner(TorchLearner):
    """Also owns the replay buffer."""

    def __init__(
        self,
        averaged: nn.Module,
        shape: Shape,
        device: torch.device,
        last_layer: LastLayer,
        base_rate: BaseRate,
        seed: int,
    ) -> None:
        super().__init__(averaged, shape, device, last_layer, base_rate)
        self._batch: list[Tensor] = []  # the arguments of the batch's `_backward`
        shapes = [(shape.vectors, shape.dim), (shape.dense,), (shape.numbers,), (shape.tasks,), (shape.tasks,)]
        self._replay = Replay(shapes, device, seed)

    def _backward_batch(self, pooled: Tensor, inputs: Inputs, supervision: Supervision) -> None:
        others = [to_tensor(each, self._device) for each in (inputs.dense, inputs.numbers, *supervision)]
        self._batch = [self._layers.model.gather(pooled, inputs.batch), *others]
        self._backward(*self._batch)

    def _backward(self, vectors: Tensor, dense: Tensor, numbers: Tensor, labels: Tensor, weights: Tensor) -> None:
        terms = self._layers(vectors, dense, numbers)
        self._backward_terms(terms, dense.numpy(force=True), Supervision(to_array(labels), to_array(weights)))

    def _descend(self, learning_rate: float, undoable: bool) -> None:
        if undoable:
            self._undo_actions.append(self._replay.checkpoint(self._examples))
        self._adam.step(learning_rate)

        self._replay.add(self._batch)
        # Averaging the ranks' copies also averages their replay steps, so half as many examples make one as steady.
        replayed = self._examples if self.ranks == 1 else math.ceil(self._examples / 2)
        self._backward(*self._replay.sample(replayed))
        self._adam.step(learning_rate)

    def resume_state(self) -> State:
        return self._replay.state()

    def restore_resume_state(self, state: State) -> None:
        self._replay.restore(state)
