"""Adam, on torch's functional form.

Creating any `torch.optim.Optimizer` imports torch's compiler, which takes about as long as importing torch. Keeping the
moments here spares every `fidstore train` that wait.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

BETAS = (0.8, 0.999)


class Adam:
    """Owns the two moments and the step count of each parameter."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters = parameters
        self._means = [torch.zeros_like(each) for each in parameters]
        self._squares = [torch.zeros_like(each) for each in parameters]
        self._steps = [each.new_zeros(()) for each in parameters]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Step the parameters that have a gradient."""
        reached = [index for index, each in enumerate(self._parameters) if each.grad is not None]
        gradients: Any = [self._parameters[index].grad for index in reached]
        adam(
            [self._parameters[index] for index in reached],
            gradients,
            [self._means[index] for index in reached],
            [self._squares[index] for index in reached],
            [],
            [self._steps[index] for index in reached],
            fused=True,
            lr=learning_rate,
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )

    def tensors(self) -> dict[str, Tensor]:
        """Return the live state, under the names that a published model uses."""
        kinds = {"means": self._means, "squares": self._squares, "steps": self._steps}
        return {f"{kind}.{index}": each for kind, tensors in kinds.items() for index, each in enumerate(tensors)}
