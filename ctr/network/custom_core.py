"""The core that runs a class of the user's own.

    class Net(torch.nn.Module):
        def __init__(self, dims, tasks): ...    # {slot: width}, and the tasks' names
        def forward(self, vectors): ...         # a `ModelVectors`; gives {task: (rows,) log-odds or values}

Whatever goes wrong inside the class is raised as `BadModel`, which names the class and the line.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...common.arrays import Float32Array
from ...common.errors import BadModel, quote
from ...featurizer import Batch
from ..embeddings import Vectors
from ..models.shape import Shape
from ..numeric.groups import EncoderGroup
from .base_rate import BaseRate
from .core import Inputs, Learner
from .custom_class import blamed_on, import_class
from .custom_learner import CustomLearner, saved_tensors
from .encoders import Encoders
from .last_layer import LastLayer
from .state import State
from .tensors import checked_device, load_tensors, seeded, to_array, to_state, to_tensor

_TRIAL_EXAMPLES = 3


class ModelVectors(Vectors):
    """What `RemoteEmbeddings` returns, with the counts and the numbers, scaled for a layer to read."""

    counts: dict[str, Tensor]
    """{slot: (rows, (1 + tasks) * half-lives)}, as `CountFeatures` gives them. Empty if the spec keeps no counts."""
    numbers: dict[str, Tensor]
    """{number slot: (rows, 1)}: standardised, and 0 where missing."""
    dense: Tensor
    """(rows, any): all dense features of the built-in models, side by side."""


class CustomLayers(nn.Module):
    """The user's module, behind the spec's encoders of numbers. `counts` is `CountFeatures.shape`."""

    def __init__(
        self, name: str, model: nn.Module, tasks: list[str], encoders: Encoders, counts: tuple[int, int, int]
    ) -> None:
        super().__init__()
        self.name = name
        self.model = model
        self.encoders = encoders
        self._tasks = tasks
        self._counts = counts

    def forward(self, pooled: Tensor, inputs: Inputs) -> Tensor:
        """Return (examples, tasks)."""
        vectors = self._vectors(pooled, inputs)
        with blamed_on(self.name, "failed in forward"):
            outputs = self.model(vectors)
        return self._checked(outputs, len(inputs.batch))

    def _vectors(self, pooled: Tensor, inputs: Inputs) -> ModelVectors:
        """The class gets copies, which it may change in place, and no labels, which serving would not have."""
        batch = replace(inputs.batch, labels=None, weights=None, times=None, groups=None)
        vectors = ModelVectors(batch, pooled.clone())
        numbers = to_tensor(inputs.numbers, pooled.device)
        for slots, encoded in self.encoders.encode(numbers):
            for slot, added in zip(slots, encoded.unbind(1), strict=True):
                name = batch.slots[slot]
                vectors[name] = vectors[name] + added[:, : vectors[name].shape[1]]

        vectors.dense = torch.tensor(inputs.dense, device=pooled.device)
        kinds, slots, half_lives = self._counts
        counts = vectors.dense[:, : kinds * slots * half_lives].reshape(len(batch), kinds, slots, half_lives)
        by_slot = counts.permute(2, 0, 1, 3).reshape(slots, len(batch), kinds * half_lives)
        vectors.counts = dict(zip(batch.slots, by_slot, strict=False))
        vectors.numbers = dict(zip(batch.number_slots, numbers.nan_to_num().T[:, :, None], strict=True))
        return vectors

    def _checked(self, outputs: Any, rows: int) -> Tensor:
        names = ", ".join(map(quote, self._tasks))
        wanted = f"The model {self.name} should return a dict with a tensor of shape (rows,) for each task: {names}."
        if not isinstance(outputs, Mapping):
            raise BadModel(f"{wanted} It returned a {type(outputs).__name__}.")
        if set(outputs) != set(self._tasks):
            raise BadModel(f"{wanted} It returned the keys {quote(list(outputs))}.")
        for task, output in outputs.items():
            if not isinstance(output, Tensor):
                raise BadModel(f"{wanted} For {quote(task)} it returned a {type(output).__name__}.")
            if output.shape != (rows,):
                raise BadModel(f"{wanted} For {quote(task)} and {rows} rows it returned {tuple(output.shape)}.")
        terms = torch.stack([outputs[task].float() for task in self._tasks], 1)
        if not terms.isfinite().all():
            task = self._tasks[int(terms.isfinite().all(0).int().argmin())]
            raise BadModel(
                f"The model {self.name} returned NaN or infinity for {quote(task)}. "
                "A softmax or a mean over an empty sequence is a common cause."
            )
        return terms


class CustomCore:
    """Owns the user's module that predicts. Only its learner changes it. `empty` is a batch of no examples."""

    terms = 1

    def __init__(
        self,
        name: str,
        shape: Shape,
        empty: Batch,
        tasks: list[str],
        groups: list[EncoderGroup],
        counts: tuple[int, int, int],
        device: str,
        seed: int,
    ) -> None:
        self._name = name
        self._shape = shape
        self._device = checked_device(device)
        model_class = import_class(name)
        with seeded(seed, self._device):
            with blamed_on(name, "could not be made with the arguments (dims, tasks)"):
                model = model_class({feature.name: feature.dim for feature in empty.features}, list(tasks))
                self.layers = CustomLayers(name, model, tasks, Encoders(groups, shape.dim), counts).to(device).eval()
            self(_trial_inputs(empty, shape))  # this finds a misfit early, and gives lazy modules their sizes
        for key, parameter in model.named_parameters():
            if nn.parameter.is_lazy(parameter):
                raise BadModel(f"The model {name} has a lazy layer that forward does not use: {quote(key)}. Remove it.")
            if parameter.dtype != torch.float32:
                raise BadModel(f"The model {name} should have float32 parameters, but {quote(key)} is not.")
        with blamed_on(name, "cannot be copied and saved"):
            to_state(saved_tensors(copy.deepcopy(self.layers)))

    @torch.no_grad()
    def __call__(self, inputs: Inputs) -> Float32Array:
        return to_array(self.layers(to_tensor(inputs.pooled, self._device), inputs))

    def learner(self, last_layer: LastLayer, base_rate: BaseRate, seed: int) -> Learner:
        return CustomLearner(self._name, self.layers, self._shape, self._device, last_layer, base_rate, seed)

    def soft_buckets(self) -> dict[int, Any]:
        return self.layers.encoders.soft_buckets()

    def state(self) -> State:
        return to_state(saved_tensors(self.layers))

    def restore(self, state: State) -> None:
        tensors = saved_tensors(self.layers)
        for key in sorted(tensors.keys() | state.keys()):
            own = f"of shape {tuple(tensors[key].shape)}" if key in tensors else "absent"
            published = f"of shape {state[key].shape}" if key in state else "absent"
            if own != published:
                raise BadModel(
                    f"The class {self._name} does not match the published weights: {quote(key.removeprefix('model.'))} "
                    f"is {own} in the class, and {published} in the store. Use the code that the model was trained "
                    "with, or replace the model with fidstore train --new-model."
                )
        load_tensors(tensors, state)


def _trial_inputs(empty: Batch, shape: Shape) -> Inputs:
    """Return a few made-up examples, with one FID in each slot."""
    lengths = np.ones((shape.slots, _TRIAL_EXAMPLES), np.int32)
    numbers = np.ones((_TRIAL_EXAMPLES, shape.numbers), np.float32)
    batch = replace(empty, fids=np.zeros(lengths.size, np.int64), lengths=lengths, numbers=numbers.astype(np.float64))
    vectors = np.random.default_rng(0).normal(0, 0.01, (lengths.size, shape.dim))
    return Inputs(batch.pool_matrix(vectors), np.zeros((_TRIAL_EXAMPLES, shape.dense), np.float32), numbers, batch)
