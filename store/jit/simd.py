"""Up to sixteen floats that a kernel loads, computes with and stores as one value.

A row is too short for the loops that LLVM vectorises by itself: most of it would fall into their scalar remainder.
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
_INT: Any = cgutils.int32_t
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _repeated(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), None)
    firsts = ir.Constant(ir.VectorType(_INT, LANES), None)
    return builder.shuffle_vector(builder.insert_element(blank, value, _INT(0)), blank, firsts)


def _reach(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: Any) -> tuple[Any, Any, Any]:
    """Return the address, whether all lanes are in use, and which are."""
    data = context.make_array(kind)(context, builder, array).data
    numbers = ir.Constant(ir.VectorType(_INT, LANES), [_INT(lane) for lane in range(LANES)])
    mask = builder.icmp_signed("<", numbers, _repeated(builder, builder.trunc(count, _INT)))
    address = builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())
    return address, builder.icmp_signed(">=", count, count.type(LANES)), mask


def _load(_: Any, array: Any, at: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, whole, mask = _reach(context, builder, array, *arguments)
        result = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(whole) as (every, some):
            with every:
                builder.store(builder.load(address, align=4), result)
            with some:
                name = f"llvm.masked.load.v{LANES}f32.p0"
                builder.store(_call(builder, name, _VECTOR, address, _INT(4), mask, _ZEROS), result)
        return builder.load(result)

    return _LANES(array, types.int64, types.int64), generate


def _store(_: Any, array: Any, at: Any, count: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, whole, mask = _reach(context, builder, array, *arguments[:3])
        with builder.if_else(whole) as (every, some):
            with every:
                builder.store(arguments[3], address, align=4)
            with some:
                _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), arguments[3], address, _INT(4), mask)

    return types.void(array, types.int64, types.int64, _LANES), generate


def _root(_: Any, values: Any) -> Any:
    return _LANES(_LANES), lambda _, builder, __, given: _call(builder, f"llvm.sqrt.v{LANES}f32", _VECTOR, *given)


def _total(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"  # in any order, by the kernels' fastmath flags
        return _call(builder, name, ir.FloatType(), ir.FloatType()(0), *arguments)

    return types.float32(_LANES), generate


def _define(symbol: Any, instruction: str) -> None:
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            both = (each if each.type == _VECTOR else _repeated(builder, each) for each in arguments)
            return getattr(builder, instruction)(*both)

        return _LANES(*(each if each == _LANES else types.float32 for each in (left, right))), generate

    applied: Any = intrinsic(apply)
    overload(symbol, inline="always")(
        lambda left, right: (lambda left, right: applied(left, right)) if _LANES in (left, right) else None
    )


for _symbol, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _symbol), _instruction)

load: Any = intrinsic(_load)
"""`load(array, flat_index, count)` reads that many 32-bit numbers, or sixteen if it is more. The other lanes are 0."""
store: Any = intrinsic(_store)
"""`store(array, flat_index, count, lanes)` writes as many."""
root: Any = intrinsic(_root)
total: Any = intrinsic(_total)


@inlined
def copy_words(source: Any, start: Any, target: Any, to: Any, count: Any) -> None:
    for block in range(0, np.int64(count), LANES):
        j = max(min(block, np.int64(count) - LANES), 0)  # the last overlaps: unused lanes would still wait for memory
        store(target, to + j, count - j, load(source, start + j, count - j))
