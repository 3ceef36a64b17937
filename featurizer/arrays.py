"""Names for the NumPy arrays that pass between modules, and the decorator for compiled kernels."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt64Array = NDArray[np.uint64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]

_Function = TypeVar("_Function", bound=Callable[..., object])


def kernel(function: _Function) -> _Function:
    """Compile on first use and keep the machine code on disk.

    Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning: updates are checked by them.
    """
    compile_ = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "nsz"})  # pyright: ignore
    return cast(_Function, compile_(function))
