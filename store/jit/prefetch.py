"""The processor's prefetch instruction, which Numba does not offer.

The embedding rows of a batch lie at random places in a table far larger than the processor's cache. What prefetching
buys is that a loop waits for many of those cache misses at once, and not for one after another.

It is written with Numba's low-level extension API, and emits LLVM IR.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...common.arrays import Int32Array, Int64Array
from ...common.jit import inlined

AHEAD = 48  # a loop prefetches what it will need this many iterations later
_WORDS_PER_CACHE_LINE = 16


def _prefetch(typing_context: Any, array: Any, flat_index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32: Any = cgutils.int32_t
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The three constants mean: for reading; keep it in every level of cache; it is data, not code.
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, types.int64), generate


prefetch: Any = intrinsic(_prefetch)
"""`prefetch(array, flat_index)` starts to load that element into the cache. An index out of bounds is harmless."""


@inlined
def prefetch_row(arena: Int32Array, offsets: Int64Array, i: int, size: Any) -> None:
    """In iteration `i` of a loop over `offsets`, prefetch the row of `size` words that a later iteration will read.

    Only the first three cache lines and the last are asked for. In a longer row the processor fetches the rest itself.
    """
    if i + AHEAD < len(offsets):
        start = offsets[i + AHEAD]
        line = _WORDS_PER_CACHE_LINE
        for word in (0, min(line, size - 1), min(2 * line, size - 1), max(size, line) - 1):
            prefetch(arena, start + word)
