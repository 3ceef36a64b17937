"""Type names for the NumPy arrays that pass between modules, and two ways to join and pad them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt64Array = NDArray[np.uint64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]


def joined(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Concatenate arrays. A single array is returned as it is, without a copy."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def padded(rows: Float32Array, width: int) -> Float32Array:
    """Return a matrix with columns of zeros added on the right, up to `width`."""
    if rows.shape[1] == width:
        return rows
    wide = np.zeros((len(rows), width), np.float32)
    wide[:, : rows.shape[1]] = rows
    return wide
