"""The decorators of compiled code."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., object])

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning: updates are checked by them.
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "nsz"}}

# glibc gives freed memory back to the system, to be faulted in again by the next batch, until it has once freed a
# block this large.
np.empty(32_000_000, np.uint8)


def kernel(function: _Function) -> _Function:
    """Compile on first use, and keep the machine code on disk if there is a place.

    It keeps the GIL: beside a busy thread, getting that back after each kernel would take far longer than the call.
    """
    function.__qualname__ += f"_{_imported_by(function.__module__)}"  # which names the file of machine code
    try:
        return cast(_Function, numba.njit(cache=True, **_ARITHMETIC)(function))
    except RuntimeError:  # neither the package's folder nor the user's can be written
        return cast(_Function, numba.njit(**_ARITHMETIC)(function))


def inlined(function: _Function) -> _Function:
    """Compile into each kernel that calls it. It may not allocate, which spares it the counting of references."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options, **_ARITHMETIC)(function))


@cache
def _imported_by(module: str) -> str:
    """Return a digest of the constants and compiled helpers that a module has.

    Numba notices a change only in a kernel's own file, and would go on with old machine code after an upgrade in place.
    """
    found: list[object] = [_source_digest(__name__)]
    for name, value in list(vars(sys.modules[module]).items()):
        if name.isupper() and isinstance(value, int | float | tuple | np.generic):
            found.append(value)
        elif type(value).__module__.startswith("numba.") and (home := inspect.unwrap(value).__module__) != module:
            found += [_source_digest(home), _imported_by(home)] if home.startswith("fidstore.") else []
    return hashlib.sha256(repr(found).encode()).hexdigest()[:8]


@cache
def _source_digest(module: str) -> bytes:
    return hashlib.sha256(Path(inspect.getfile(sys.modules[module])).read_bytes()).digest()
