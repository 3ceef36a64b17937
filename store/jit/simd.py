"""A SIMD type for kernels: sixteen float32 lanes that are loaded, computed with and stored as one value.

LLVM vectorises a plain loop only when it is long. An embedding row of 16 floats would mostly run in the scalar code
that LLVM keeps for a loop's remainder. What this module buys is a few instructions per row, in place of a few per
float. A kernel goes through a row like this:

    for j in range(0, dim, LANES):
        remaining = dim - j
        store(weights, j, remaining, load(weights, j, remaining) - lr * load(gradients, j, remaining))

`+`, `-`, `*` and `/` work between two such values, or one and a scalar.

It is written with Numba's low-level extension API, and emits LLVM IR. Each intrinsic is a function that takes the
types of its arguments, and returns its signature and a function that generates its code.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ...common.jit import inlined

LANES = 16
_ALIGNMENT = 4  # bytes: a row can start at any float
_INT32: Any = cgutils.int32_t
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(_INT32, LANES)


class _LanesType(types.Type):
    """Numba's name for the SIMD type. In LLVM it is `_FLOAT_VECTOR`."""


_LANES_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOAT_VECTOR))


def _call_llvm(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _broadcast(builder: Any, scalar: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    in_first_lane = builder.insert_element(zeros, scalar, _INT32(0))
    return builder.shuffle_vector(in_first_lane, zeros, ir.Constant(_INT_VECTOR, None))


def _address(context: Any, builder: Any, array_type: Any, array: Any, flat_index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [flat_index]), _FLOAT_VECTOR.as_pointer())


def _mask(builder: Any, count: Any) -> Any:
    """Return a mask that selects the first `count` lanes."""
    lane_numbers = ir.Constant(_INT_VECTOR, [_INT32(lane) for lane in range(LANES)])
    return builder.icmp_signed("<", lane_numbers, _broadcast(builder, builder.trunc(count, _INT32)))


def _load(typing_context: Any, array_type: Any, index_type: Any, count_type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, flat_index, count = arguments
        address = _address(context, builder, array_type, array, flat_index)
        mask = _mask(builder, count)
        result = cgutils.alloca_once(builder, _FLOAT_VECTOR)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(address, align=_ALIGNMENT), result)
            with some_lanes:
                name = f"llvm.masked.load.v{LANES}f32.p0"
                zeros = ir.Constant(_FLOAT_VECTOR, None)
                loaded = _call_llvm(builder, name, _FLOAT_VECTOR, address, _INT32(_ALIGNMENT), mask, zeros)
                builder.store(loaded, result)
        return builder.load(result)

    return _LANES_TYPE(array_type, types.int64, types.int64), generate


def _store(typing_context: Any, array_type: Any, index_type: Any, count_type: Any, lanes_type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, flat_index, count, lanes = arguments
        address = _address(context, builder, array_type, array, flat_index)
        mask = _mask(builder, count)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(lanes, address, align=_ALIGNMENT)
            with some_lanes:
                name = f"llvm.masked.store.v{LANES}f32.p0"
                _call_llvm(builder, name, ir.VoidType(), lanes, address, _INT32(_ALIGNMENT), mask)

    return types.void(array_type, types.int64, types.int64, _LANES_TYPE), generate


def _sqrt(typing_context: Any, lanes_type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm(builder, f"llvm.sqrt.v{LANES}f32", _FLOAT_VECTOR, *arguments)

    return _LANES_TYPE(_LANES_TYPE), generate


def _sum_lanes(typing_context: Any, lanes_type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"  # the kernels' fastmath flags let it add in any order
        return _call_llvm(builder, name, ir.FloatType(), ir.FloatType()(0), *arguments)

    return types.float32(_LANES_TYPE), generate


def _define_operator(python_operator: Any, instruction: str) -> None:
    def typed(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [each if each.type == _FLOAT_VECTOR else _broadcast(builder, each) for each in arguments]
            return getattr(builder, instruction)(*operands)

        operand_types = [each if each == _LANES_TYPE else types.float32 for each in (left, right)]
        return _LANES_TYPE(*operand_types), generate

    apply: Any = intrinsic(typed)

    def implementation_for(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if _LANES_TYPE in (left, right) else None

    overload(python_operator, inline="always")(implementation_for)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

load: Any = intrinsic(_load)
"""`load(array, flat_index, count)` reads `min(count, LANES)` 32-bit values as floats. The other lanes are 0."""
store: Any = intrinsic(_store)
"""`store(array, flat_index, count, lanes)` writes the first `min(count, LANES)` lanes."""
sqrt: Any = intrinsic(_sqrt)
"""`sqrt(lanes)` is the square root of each lane."""
sum_lanes: Any = intrinsic(_sum_lanes)
"""`sum_lanes(lanes)` adds all lanes up to one float32."""


@inlined
def copy_words(source: Any, start: Any, target: Any, to: Any, count: Any) -> None:
    """Copy `count` 32-bit values, bit for bit, from `source[start:]` to `target[to:]`. Both indices are flat."""
    for block in range(0, np.int64(count), LANES):
        # The last block is moved back to overlap the one before it. Lanes past the end would still wait for memory.
        j = max(min(block, np.int64(count) - LANES), 0)
        store(target, to + j, count - j, load(source, start + j, count - j))
