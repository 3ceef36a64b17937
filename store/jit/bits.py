"""Compiled helpers that the kernels share."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...common.arrays import Int32Array
from ...common.jit import inlined

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
AHEAD = 24  # how many keys ahead a loop asks for memory


@inlined
def mix(value: Any) -> Any:
    """SplitMix64's finaliser: a one-to-one scramble of 64 bits. Stored data depends on it."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def load_long(words: Int32Array, at: Any) -> Any:
    return (np.int64(words[at + 1]) << 32) | (np.int64(words[at]) & 0xFFFFFFFF)


@inlined
def store_long(words: Int32Array, at: Any, value: Any) -> None:
    words[at], words[at + 1] = value, value >> 32


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32: Any = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # for reading, keep in every cache, data

    return types.void(array, types.int64), generate


prefetch: Any = intrinsic(_prefetch)
"""`prefetch(array, flat_index)` starts loading that element. It never faults."""
