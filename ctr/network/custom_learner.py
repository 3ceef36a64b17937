"""How a class of the user's own learns: one step for each batch, with no replay.

Adam moves a weight by about its learning rate in a step, so an output that starts near 0 would need thousands of
batches to reach a mean of 50 seconds. A task's output bias is therefore set from its first labels, as one would by
hand. It is found as the weight whose change moves that output by exactly as much.
"""

import torch
from torch import Tensor, nn

from ...common.errors import BadModel
from ..models.shape import Shape
from .base_rate import BaseRate, BaseValue
from .core import Inputs
from .custom_class import blamed_on
from .last_layer import LastLayer
from .tasks import Supervision
from .tensors import seeded
from .torch_learner import TorchLearner

_FIRST_LABELS = 100  # a task's bias follows its base rate until it has had this many


def saved_tensors(layers: nn.Module) -> dict[str, Tensor]:
    """Return every parameter and buffer. Tied weights come once, under their first name."""
    return dict(layers.named_parameters()) | dict(layers.named_buffers())


class CustomLearner(TorchLearner):
    """Also owns the changes of output biases that the next step will make. `name` is the class's."""

    def __init__(
        self,
        name: str,
        averaged: nn.Module,
        shape: Shape,
        device: torch.device,
        last_layer: LastLayer,
        base_rate: BaseRate,
        seed: int,
    ) -> None:
        super().__init__(averaged, shape, device, last_layer, base_rate)
        self._name = name
        self._seed = seed
        self._bias_changes: list[tuple[int, Tensor]] = []  # a parameter's index, and what to add to it

    def _backward_batch(self, pooled: Tensor, inputs: Inputs, supervision: Supervision) -> None:
        is_training = len(inputs.batch) > 1  # batch normalisation cannot train on one example
        if self._layers.training != is_training:
            self._layers.train(is_training)
        # Dropout's masks depend only on the position in the stream, so a resumed trainer draws the same ones.
        with seeded(hash((self._seed, self._base_rate.rows)) % 2**32, self._device):
            terms = self._layers(pooled, inputs)
            with blamed_on(self._name, "failed in the backward pass"):
                self._backward_terms(self._with_first_biases(terms, supervision), inputs.dense, supervision)
        for parameter in self._parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        sums = [each.grad.sum() for each in (pooled, *self._parameters) if each.grad is not None]
        if sums and not torch.stack(sums).isfinite().all():
            raise BadModel(
                f"The model {self._name} has NaN or infinity in its gradients, so the batch was not learned. "
                "A square root or a logarithm of zero is a common cause."
            )

    def _with_first_biases(self, terms: Tensor, supervision: Supervision) -> Tensor:
        """Plan to move each young task's mean output to its base rate. Return the terms as they will then be."""
        self._bias_changes = []
        gaps = terms.new_zeros(terms.shape[1])
        for task, base in enumerate(self._last_layer.tasks.base_rates):
            labels = int((supervision.weights[:, task] > 0).sum())
            is_young = labels > 0 and base.labelled - self.ranks * labels < _FIRST_LABELS
            bias = self._output_bias(terms[:, task]) if is_young else None
            if bias is not None:
                index, is_bias = bias
                gaps[task] = (base.mean if isinstance(base, BaseValue) else base.logit) - terms[:, task].detach().mean()
                self._bias_changes.append((index, gaps[task] * is_bias))
        return terms + gaps if self._bias_changes else terms

    def _output_bias(self, outputs: Tensor) -> tuple[int, Tensor] | None:
        """Return the index of the last parameter that holds a bias of these outputs, and a mask of that one weight."""
        trained = {index: each for index, each in enumerate(self._parameters) if each.requires_grad}
        if not trained or not outputs.requires_grad:
            return None
        shares = torch.linspace(0.5, 1.5, len(outputs), device=outputs.device)
        mean = outputs @ shares / shares.sum()
        gradients = torch.autograd.grad(mean, list(trained.values()), retain_graph=True, allow_unused=True)
        for index, gradient in reversed(list(zip(trained, gradients, strict=True))):
            if gradient is not None and gradient.ndim <= 1 and not gradient.is_sparse:
                is_bias = (gradient - 1).abs() < 1e-5
                if is_bias.sum() == 1:
                    return index, is_bias
        return None

    @torch.no_grad()
    def _descend(self, learning_rate: float, undoable: bool) -> None:
        for index, change in self._bias_changes:
            self._parameters[index] += change
            self._averaged_parameters[index] += change
        super()._descend(learning_rate, undoable)

    def _saved(self, layers: nn.Module) -> dict[str, Tensor]:
        return saved_tensors(layers)
