"""Two facts about a backward pass that torch has no public way to tell. Each guards against a wrong gradient.

1. Which backward pass is running. The calls that one pass reaches belong to one loss, and share the size of its mean.
   This asks the function that torch's own `register_multi_grad_hook` asks.
2. Whether a `GradScaler` has multiplied the loss. Sent as they are, its gradients would be 65,536 times too large, and
   nothing in them shows it. So `GradScaler.scale` is wrapped. The wrapper returns the same result, and only marks the
   watched tensors that the loss depends on.
"""

import functools
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler

from .eager import eager


def backward_pass_id() -> int:
    """Return a number that all hooks of the running backward pass share, and no other pass has."""
    return torch._C._current_graph_task_id()  # pyright: ignore[reportAttributeAccessIssue]


class ScaleWatch:
    """`scaled` becomes true when a `GradScaler` scales a loss that was computed from `tensor`."""

    def __init__(self, tensor: Tensor) -> None:
        assert tensor.grad_fn is not None
        self.scaled = False
        _metadata(tensor.grad_fn)[ScaleWatch] = self
        _watches.add(self)


_watches: WeakSet[ScaleWatch] = WeakSet()


def _metadata(node: Any) -> dict[Any, Any]:
    return node.metadata  # torch annotates this as a method, but it is an attribute


@eager
def _mark_scaled(outputs: Any) -> None:
    """Walk the autograd graph down from one scaled loss, or from a list of them."""
    if isinstance(outputs, list | tuple):
        for each in outputs:
            _mark_scaled(each)
    elif isinstance(outputs, Tensor) and _watches:
        unvisited = [outputs.grad_fn]
        visited = set()
        while unvisited:
            node = unvisited.pop()
            if node is None or node in visited:
                continue
            visited.add(node)
            if ScaleWatch in _metadata(node):
                _metadata(node)[ScaleWatch].scaled = True
            unvisited.extend(child for child, _ in node.next_functions)


_torch_scale = GradScaler.scale


@functools.wraps(_torch_scale)
def _scale(self: GradScaler, outputs: Any) -> Any:
    scaled = _torch_scale(self, outputs)
    if self.is_enabled():
        _mark_scaled(scaled)
    return scaled


GradScaler.scale = _scale
