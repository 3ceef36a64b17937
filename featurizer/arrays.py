"""Names for the NumPy arrays that pass between modules, and the decorators for compiled kernels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt64Array = NDArray[np.uint64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]

# glibc gives freed memory back to the system, to be faulted in again by the next batch, until it has once freed a
# block this large. With large batches that took as long as all other work.
np.empty(32_000_000, np.uint8)

_Function = TypeVar("_Function", bound=Callable[..., object])


# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning: updates are checked by them.
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "nsz"}}


def kernel(function: _Function) -> _Function:
    """Compile on first use, and keep the machine code on disk. Other threads run while it does."""
    return cast(_Function, numba.njit(cache=True, nogil=True, **_ARITHMETIC)(function))


def inlined(function: _Function) -> _Function:
    """Compile into each kernel that calls it. It may not allocate, which spares it the counting of references."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options, **_ARITHMETIC)(function))


def joined(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Concatenate, without a copy when there is only one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def padded(rows: Float32Array, width: int) -> Float32Array:
    """Fill narrow rows up with zeros."""
    if rows.shape[1] == width:
        return rows
    wide = np.zeros((len(rows), width), np.float32)
    wide[:, : rows.shape[1]] = rows
    return wide
