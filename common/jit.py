"""The two decorators for code that Numba compiles: `kernel`, which Python calls, and `inlined`, which kernels call.

Compiled code checks no array bounds, so its callers must check every size first.

Kernels often index with `np.uint64(...)`. Numba tests each signed index for being negative, and that test keeps LLVM
from vectorising the loop.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from .jit_cache import tie_cache_to_imports

_Function = TypeVar("_Function", bound=Callable[..., object])

# The compiler may reorder sums, so that they vectorise. NaN and infinity keep their meaning, because that is how an
# update that overflows is detected.
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "nsz"}}


def kernel(function: _Function) -> _Function:
    """Compile a function on its first call, and cache the machine code on disk if some folder is writable.

    A kernel holds the GIL. Beside a busy thread, taking the GIL back after each call would cost more than the call.
    """
    tie_cache_to_imports(function)
    try:
        return cast(_Function, numba.njit(cache=True, **_ARITHMETIC)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache folder is writable
        return cast(_Function, numba.njit(**_ARITHMETIC)(function))


def inlined(function: _Function) -> _Function:
    """Compile a helper into each kernel that calls it."""
    return cast(_Function, numba.njit(forceinline=True, **_ARITHMETIC)(function))
