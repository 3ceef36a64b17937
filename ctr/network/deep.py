"""The core of a built-in model in torch: the model, behind those encoders of numbers that have weights."""

from typing import Any

import torch
from torch import nn

from ...common.arrays import Float32Array, joined
from ..models import model_class
from ..models.arrays import Array
from ..models.shape import Shape
from ..numeric.groups import EncoderGroup
from .base_rate import BaseRate
from .core import Inputs, Learner
from .deep_learner import DeepLearner
from .encoders import Encoders
from .last_layer import LastLayer
from .state import State
from .tensors import checked_device, load_tensors, seeded, to_state, to_tensor

# NumPy predicts a few hundred examples at a time, so that its temporary arrays stay in the processor's cache.
_CHUNK_FLOATS = 65_536
_FEWEST_IN_CHUNK = 128


class Layers(nn.Module):
    """Adds each encoder's output to the vectors of its slots, and then runs the model. Encoders need tensors."""

    def __init__(self, model: str, shape: Shape, groups: list[EncoderGroup]) -> None:
        super().__init__()
        self.model = model_class(model)(shape)
        self.encoders = Encoders(groups, shape.dim)

    def forward(self, vectors: Array, dense: Array, numbers: Array) -> Array:
        for slots, encoded in self.encoders.encode(numbers):
            vectors = vectors.index_add(1, torch.tensor(slots, device=vectors.device), encoded)
        return self.model(vectors, dense)


class DeepCore:
    """Owns the layers that predict. Only its learner changes them."""

    def __init__(self, model: str, shape: Shape, groups: list[EncoderGroup], device: str, seed: int) -> None:
        self.shape = shape
        self.device = checked_device(device)
        with seeded(seed, torch.device("cpu")):
            self.layers = Layers(model, shape, groups).to(device).eval()
        self._model = self.layers.model
        self._runs_in_numpy = self.device.type == "cpu" and not self.layers.encoders
        self._chunk = max(_FEWEST_IN_CHUNK, _CHUNK_FLOATS // shape.flat)
        self.terms = self._model.terms

    def __call__(self, inputs: Inputs) -> Float32Array:
        # With more threads, NumPy's and torch's would spin against each other, and learning would take 3 times as long.
        if self._runs_in_numpy and torch.get_num_threads() == 1:
            vectors = self._model.gather(inputs.pooled, inputs.batch)
            chunks = (slice(start, start + self._chunk) for start in range(0, len(vectors), self._chunk))
            return joined([self._model.forward(vectors[chunk], inputs.dense[chunk]) for chunk in chunks])
        pooled, dense, numbers = (to_tensor(each, self.device) for each in inputs[:3])
        with torch.inference_mode():
            return self.layers(self._model.gather(pooled, inputs.batch), dense, numbers).cpu().numpy()

    def learner(self, last_layer: LastLayer, base_rate: BaseRate, seed: int) -> Learner:
        return DeepLearner(self.layers, self.shape, self.device, last_layer, base_rate, seed)

    def soft_buckets(self) -> dict[int, Any]:
        return self.layers.encoders.soft_buckets()

    def state(self) -> State:
        return to_state(self.layers.state_dict())

    def restore(self, state: State) -> None:
        load_tensors(self.layers.state_dict(), state)
