"""Eight floats in one SIMD register, for kernels that work on eight sequences at once.

LLVM unrolls a loop of eight before it would vectorise it, so these name the vector outright.
Arrays are C-contiguous float32, [rows, LANES]. Values add, multiply and divide, with scalars too.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [arguments[1]])


def _is_rows(array: Any) -> bool:
    return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_Lanes()(array, types.intp), emit) if _is_rows(array) else None


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, types.intp, _Lanes()), emit) if _is_rows(array) else None


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """A scalar in every lane. Lanes stay as they are."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(value, _Lanes):
            return arguments[0]
        scalar = context.cast(builder, arguments[0], value, types.float32)
        first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _Lanes()(value), emit


def _define(function: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _Lanes()(left, right), emit

    def on_lanes(left: Any, right: Any) -> Any:
        return apply(spread(left), spread(right))

    @overload(function)
    def choose(left: Any, right: Any) -> Any:
        return on_lanes if isinstance(left, _Lanes) or isinstance(right, _Lanes) else None


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
