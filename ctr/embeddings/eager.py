"""Keeps code that cannot be traced, such as hashing and I/O, out of `torch.compile`."""

from collections.abc import Callable
from typing import TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., object])


def eager(function: _Function) -> _Function:
    """`torch.compiler.disable`, with the function's signature kept for type checkers."""
    return cast(_Function, torch.compiler.disable(function))
