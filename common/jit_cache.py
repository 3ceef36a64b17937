"""Guards against stale machine code in Numba's disk cache.

Numba compiles imported constants and helpers into a kernel, but invalidates the cache only when the kernel's own file
changes. After an upgrade that changed only an imported file, a kernel would go on with the old record layout, and
damage stored data. Numba has no per-function way to declare such dependencies.

It does name each cache file after the function's `__qualname__`. So a digest of the dependencies is appended to that.
The digest sees only what the kernel's module imports by name: write `from .bits import mix`, never `bits.mix`.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

_COMPILER_OPTIONS_MODULE = "fidstore.common.jit"


def tie_cache_to_imports(function: Callable[..., object]) -> None:
    """Make the name of a function's cache file depend on the constants and compiled helpers of its module."""
    function.__qualname__ += f"_{_imports_digest(function.__module__)}"


@cache
def _imports_digest(module: str) -> str:
    parts: list[object] = [_source_digest(_COMPILER_OPTIONS_MODULE)]
    for name, value in list(vars(sys.modules[module]).items()):
        if name.isupper() and isinstance(value, int | float | tuple | np.generic):
            parts.append(value)
        elif type(value).__module__.startswith("numba."):
            defined_in = inspect.unwrap(value).__module__
            if defined_in != module and defined_in.startswith("fidstore."):
                parts += [_source_digest(defined_in), _imports_digest(defined_in)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


@cache
def _source_digest(module: str) -> bytes:
    return hashlib.sha256(Path(inspect.getfile(sys.modules[module])).read_bytes()).digest()
