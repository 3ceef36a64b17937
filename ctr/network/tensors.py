"""Conversions between NumPy and torch, and torch's devices and random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError, quote
from .state import State, saved_array


def checked_device(device: str) -> torch.device:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"The device {quote(device)} cannot be used: {str(error).splitlines()[0]}") from None
    return torch.device(device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Give torch a seed on the CPU and on a CUDA device, and afterwards put its random state back."""
    on_cuda = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_cuda else []):
        torch.default_generator.manual_seed(seed)
        if on_cuda:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device).contiguous()


def to_array(tensor: Tensor) -> np.ndarray:
    """Return a contiguous array, which may share the tensor's memory."""
    return tensor.contiguous().numpy(force=True)


def to_state(tensors: dict[str, Tensor]) -> State:
    return {name: to_array(tensor).copy() for name, tensor in tensors.items()}


@torch.no_grad()
def load_tensors(tensors: dict[str, Tensor], state: State) -> None:
    """Overwrite each tensor with the state's entry of the same name."""
    for name, tensor in tensors.items():
        tensor.copy_(torch.from_numpy(saved_array(state, name, tensor.shape)))
