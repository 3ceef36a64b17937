"""A core in torch: a model, and the encoders that have weights."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adam import adam  # the class would import torch's compiler, which takes as long as torch does

from ...common.arrays import Float32Array
from ...common.errors import quote
from ...featurizer import InputError
from ..models import model_class
from ..numeric import Encoder
from ..numeric.autodis import AutoDis
from .core import Inputs, Shape, State
from .newton import Wide
from .replay import Replay
from .signals import BaseRate

# Adam's rate is this over the square root of the model's inputs. It falls as the root of the rows seen, to a floor.
RATE = 0.045
RATE_ROWS = 50_000
RATE_FLOOR = 0.2
AVERAGE_ROWS = 25_000
AMPLE_CLICKS = 48
_ADAM: dict[str, Any] = {
    "beta1": 0.8,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


class Layers(nn.Module):
    def __init__(self, model: str, shape: Shape, encoders: list[tuple[Encoder, list[int], list[int]]]) -> None:
        super().__init__()
        self.model = model_class(model)(shape)
        self.encoders, self.places = nn.ModuleList(), []
        for encoder, numbers, fields in encoders:
            if (module := encoder.module(len(numbers), shape.dim)) is not None:
                self.encoders.append(module)
                self.places.append((numbers, fields))

    def forward(self, inputs: Inputs) -> Tensor:
        vectors = inputs.vectors
        for module, (numbers, fields) in zip(self.encoders, self.places, strict=True):
            places = torch.tensor(fields, device=vectors.device)
            vectors = vectors.index_add(1, places, module(inputs.scores[:, numbers]))
        return self.model(vectors, inputs.columns)


class DeepCore:
    def __init__(
        self, model: str, shape: Shape, encoders: list[tuple[Encoder, list[int], list[int]]], device: str, seed: int
    ) -> None:
        try:
            torch.zeros(1, device=device).cpu()
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise InputError(f"The device {quote(device)} cannot be used: {str(error).splitlines()[0]}") from None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.layers = Layers(model, shape, encoders).to(device).eval()
        self.shape, self.device, self.terms = shape, torch.device(device), self.layers.model.terms

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device).contiguous()

    @torch.inference_mode()
    def __call__(self, inputs: Inputs) -> Float32Array:
        return self.layers(Inputs(*map(self.tensor, inputs))).cpu().numpy()

    def learner(self, wide: Wide, base_rate: BaseRate, seed: int) -> "DeepLearner":
        return DeepLearner(self, wide, base_rate, seed)

    @torch.no_grad()
    def soft_buckets(self) -> dict[int, Any]:
        found, scores = {}, torch.linspace(-3, 3, 61, device=self.device)
        for module, (_, fields) in zip(self.layers.encoders, self.layers.places, strict=True):
            if isinstance(module, AutoDis):
                shares = module.soft_buckets(scores[:, None].expand(-1, len(fields)))
                for place, field in enumerate(fields):
                    found[field] = {"scores": scores.tolist(), "shares": shares[:, place].T.tolist()}
        return found

    def state(self) -> State:
        return _arrays(self.layers.state_dict())

    def restore(self, state: State) -> None:
        _restore(self.layers.state_dict(), state)


class DeepLearner:
    """Gradient steps move a copy of the core. The core, which predicts, is its running average, and less noisy."""

    def __init__(self, core: DeepCore, wide: Wide, base_rate: BaseRate, seed: int) -> None:
        self._core, self._wide, self._base_rate, self._seed = core, wide, base_rate, seed
        self._layers = copy.deepcopy(core.layers).train()
        self._weights: list[Tensor] = list(self._layers.parameters())
        self._averages: list[Tensor] = list(core.layers.parameters())
        self._means, self._squares = ([torch.zeros_like(each) for each in self._weights] for _ in range(2))
        self._steps = [each.new_zeros(()) for each in self._weights]
        self._replay: Replay | None = None

    def backward(
        self, inputs: Inputs, labels: Float32Array, weights: Float32Array, slopes: Float32Array, into: Float32Array
    ) -> None:
        self._example = [self._core.tensor(each) for each in (*inputs, labels, weights)]
        vectors = self._example[0].requires_grad_()
        self._backward(*self._example)
        torch.from_numpy(into).copy_(vectors.grad)  # pyright: ignore[reportArgumentType]

    def _backward(self, vectors: Tensor, columns: Tensor, scores: Tensor, labels: Tensor, weights: Tensor) -> None:
        of_columns, bias, of_terms = self._wide.parts
        terms = self._layers(Inputs(vectors, columns, scores))
        fixed = columns @ self._core.tensor(of_columns) + (bias + self._base_rate.log_odds)
        log_odds = fixed + terms @ self._core.tensor(of_terms)
        for weight in self._weights:
            weight.grad = None
        binary_cross_entropy_with_logits(log_odds, labels, weights, reduction="sum").backward()

    def step(self) -> None:
        """Step on the batch's gradient, and again on as many earlier rows."""
        if not self._weights:
            return
        rows, seen, rate = len(self._example[0]), self._base_rate.rows, self._base_rate.rate
        # Adam takes steps of one size even on pure noise, so a batch with few clicks, or few rows, gets a smaller one.
        evidence = min(1, rows * rate * (1 - rate) / AMPLE_CLICKS)
        cooling = max(RATE_FLOOR, (1 + seen / RATE_ROWS) ** -0.5) * math.sqrt(evidence)
        size = RATE / math.sqrt(max(self._core.shape.flat, 64)) * cooling
        self._descend(size)

        self._replay = self._replay or Replay(self._example, self._seed)
        self._replay.add(self._example)
        self._backward(*self._replay.sample(rows))
        self._descend(size)

        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, min(1, rows / min(AVERAGE_ROWS, seen / 4)))  # pyright: ignore
            for average, latest in zip(self._core.layers.buffers(), self._layers.buffers(), strict=True):
                average.copy_(latest)

    @torch.no_grad()
    def _descend(self, size: float) -> None:
        gradients: Any = [weight.grad for weight in self._weights]
        adam(self._weights, gradients, self._means, self._squares, [], self._steps, fused=True, lr=size, **_ADAM)

    def _tensors(self) -> dict[str, Tensor]:
        kinds = {"means": self._means, "squares": self._squares, "steps": self._steps}
        moments = {f"{kind}.{number}": each for kind, own in kinds.items() for number, each in enumerate(own)}
        return {f"layers.{name}": each for name, each in self._layers.state_dict().items()} | moments

    def state(self) -> State:
        return _arrays(self._tensors())

    def restore(self, state: State) -> None:
        _restore(self._tensors(), state)

    def resume_state(self) -> State:
        return self._replay.state() if self._replay else {}

    def restore_resume_state(self, state: State) -> None:
        if state:
            fields, dim, columns = self._core.shape
            numbers = state["ring"].shape[1] - fields * dim - columns - 2
            shapes = [(1, fields, dim), (1, columns), (1, numbers), (1,), (1,)]
            self._replay = Replay([torch.zeros(shape, device=self._core.device) for shape in shapes], self._seed)
            self._replay.restore(state)


def _arrays(tensors: dict[str, Tensor]) -> State:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}


def _restore(tensors: dict[str, Tensor], state: State) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(state[name].reshape(tensor.shape)))
