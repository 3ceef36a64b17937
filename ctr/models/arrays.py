"""The few operations that NumPy and torch spell differently, so that each model's forward pass is written once.

A model learns on tensors. On one CPU thread it predicts on NumPy arrays, which cost a fraction of torch's time when
they are small. The weights are the same memory either way.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Array = Any
"""A NumPy array or a tensor. All the arrays of one forward pass are of one kind."""


def like(values: np.ndarray | Tensor, other: Array) -> Array:
    """Return weights or constants as the same kind of array as `other`."""
    if isinstance(other, np.ndarray):
        return values if isinstance(values, np.ndarray) else values.detach().numpy()
    return torch.as_tensor(values, device=other.device)


def linear(layer: Any, inputs: Array) -> Array:
    """Apply an `nn.Linear`."""
    if not isinstance(inputs, np.ndarray):
        return nn.functional.linear(inputs, layer.weight, layer.bias)
    outputs = inputs @ like(layer.weight, inputs).T
    if layer.bias is not None:
        outputs += like(layer.bias, inputs)
    return outputs


def relu(inputs: Array) -> Array:
    """It may overwrite `inputs`."""
    return np.maximum(inputs, 0, out=inputs) if isinstance(inputs, np.ndarray) else inputs.relu()


def add_product(base: Array, first: Array, second: Array) -> Array:
    """Return base + first * second. It may overwrite `second`."""
    if not isinstance(base, np.ndarray):
        return torch.addcmul(base, first, second)
    second *= first
    second += base
    return second


def concatenate(parts: list[Array], axis: int = 1) -> Array:
    return np.concatenate(parts, axis) if isinstance(parts[0], np.ndarray) else torch.cat(parts, axis)


def contiguous(array: Array) -> Array:
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()


def softmax(scores: Array) -> Array:
    """Normalise along the last axis, which may be empty."""
    if not isinstance(scores, np.ndarray):
        return scores.softmax(-1)
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)
