"""Batches as safetensors, which unlike a pickle can hold no code."""

from dataclasses import fields, replace

import numpy as np
import safetensors.numpy

from ....featurizer import Batch
from ...network.state import State

_ARRAYS = [field.name for field in fields(Batch) if field.name not in ("features", "number_slots")]


def arrays_of(batch: Batch) -> State:
    return {name: getattr(batch, name) for name in _ARRAYS if getattr(batch, name) is not None}


def batch_of(arrays: State, like: Batch) -> Batch:
    """`like` is any batch of the same slots."""
    return replace(like, **{name: arrays.get(name) for name in _ARRAYS})


def pack(arrays: State) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack(data: bytes) -> State:
    return safetensors.numpy.load(data)
