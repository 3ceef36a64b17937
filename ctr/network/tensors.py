"""Conversions between NumPy and torch."""

import numpy as np
import torch
from torch import Tensor

from .state import State, saved_array


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device).contiguous()


def to_array(tensor: Tensor) -> np.ndarray:
    """Return a contiguous array, which may share the tensor's memory."""
    return tensor.contiguous().numpy(force=True)


def to_state(tensors: dict[str, Tensor]) -> State:
    return {name: to_array(tensor).copy() for name, tensor in tensors.items()}


def load_tensors(tensors: dict[str, Tensor], state: State) -> None:
    """Overwrite each tensor with the state's entry of the same name."""
    for name, tensor in tensors.items():
        tensor.copy_(torch.from_numpy(saved_array(state, name, tensor.shape)))
