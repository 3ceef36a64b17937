"""The core in torch: one of the models, behind those encoders of numbers that have weights."""

from typing import Any

import torch
from torch import Tensor, nn

from ...common.arrays import Float32Array
from ...common.errors import InputError, quote
from ..models import model_class
from ..models.shape import Shape
from ..numeric.autodis import AutoDis
from ..numeric.groups import EncoderGroup
from .base_rate import BaseRate
from .core import Inputs, Learner
from .deep_learner import DeepLearner
from .newton import NewtonLayer
from .state import State
from .tensors import load_tensors, to_state, to_tensor


class Layers(nn.Module):
    """Adds each encoder's output to the vectors of its slots, and then runs the model."""

    def __init__(self, model: str, shape: Shape, groups: list[EncoderGroup]) -> None:
        super().__init__()
        self.model = model_class(model)(shape)
        self.encoders = nn.ModuleList()
        self.groups: list[EncoderGroup] = []  # one for each of `encoders`
        for group in groups:
            module = group.encoder.module(len(group.slots), shape.dim)
            if module is not None:
                self.encoders.append(module)
                self.groups.append(group)

    def forward(self, inputs: Inputs) -> Tensor:
        vectors = inputs.vectors
        for module, group in zip(self.encoders, self.groups, strict=True):
            slots = torch.tensor(group.slots, device=vectors.device)
            vectors = vectors.index_add(1, slots, module(inputs.numbers[:, group.numbers]))
        return self.model(vectors, inputs.dense)


class DeepCore:
    """Owns the layers that predict. Only its learner changes them."""

    def __init__(self, model: str, shape: Shape, groups: list[EncoderGroup], device: str, seed: int) -> None:
        try:
            torch.zeros(1, device=device).cpu()
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise InputError(f"The device {quote(device)} cannot be used: {str(error).splitlines()[0]}") from None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.layers = Layers(model, shape, groups).to(device).eval()
        self.shape = shape
        self.device = torch.device(device)
        self.terms = self.layers.model.terms

    @torch.inference_mode()
    def __call__(self, inputs: Inputs) -> Float32Array:
        return self.layers(Inputs(*(to_tensor(each, self.device) for each in inputs))).cpu().numpy()

    def learner(self, last_layer: NewtonLayer, base_rate: BaseRate, seed: int) -> Learner:
        return DeepLearner(self.layers, self.shape, self.device, last_layer, base_rate, seed)

    @torch.no_grad()
    def soft_buckets(self) -> dict[int, Any]:
        grid = torch.linspace(-3, 3, 61, device=self.device)
        curves = {}
        for module, group in zip(self.layers.encoders, self.layers.groups, strict=True):
            if isinstance(module, AutoDis):
                shares = module.soft_buckets(grid[:, None].expand(-1, len(group.slots)))
                for index, slot in enumerate(group.slots):
                    curves[slot] = {"scores": grid.tolist(), "shares": shares[:, index].T.tolist()}
        return curves

    def state(self) -> State:
        return to_state(self.layers.state_dict())

    def restore(self, state: State) -> None:
        load_tensors(self.layers.state_dict(), state)
