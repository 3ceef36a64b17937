"""A model's state as named NumPy arrays, which is the form that safetensors saves."""

import numpy as np

from ...common.errors import DamagedData, quote
from . import block_diagonal

State = dict[str, np.ndarray]


def prefixed(prefix: str, state: State) -> State:
    """Put a prefix before every name."""
    return {prefix + name: array for name, array in state.items()}


def under(prefix: str, state: State) -> State:
    """Return the entries whose names have a prefix, without that prefix."""
    return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}


def copied(state: State) -> State:
    """Return a state that later learning does not change."""
    return {name: array.copy() for name, array in state.items()}


def saved_array(state: State, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a copy of one entry in the given shape, where -1 is any length. Raise if the state has none that fits."""
    try:
        return state[name].reshape(shape).copy()
    except (KeyError, ValueError):
        raise DamagedData(
            f"The saved model does not fit this store's spec: its {quote(name)} is missing or has another size. "
            "Restore the model from an export, or replace it with fidstore train --new-model."
        ) from None


def load_into(arrays: State, state: State) -> None:
    """Overwrite each array with the state's entry of the same name."""
    for name, array in arrays.items():
        array[...] = saved_array(state, name, array.shape)


def load_hessians(hessians: State, trainer_state: State) -> None:
    """Overwrite the last layer's Hessians from a `Trainer.state()`, or with zeros if it has only a network."""
    saved = under("network.", trainer_state) | under("last_layer.", trainer_state)  # 0.1.0 kept them in the network
    for name, hessian in hessians.items():
        size = len(hessian)
        if name in saved:  # 0.1.0 saved a wide one whole
            found = saved_array(saved, name, (size, -1))
            block_diagonal.copy_entries(found, hessian, np.arange(size), np.ones(size, np.float32))
        else:
            hessian[...] = 0
