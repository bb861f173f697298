"""Eight float32 values as one SIMD value in numba.

numba will not vectorise an in-place butterfly, because it cannot prove that the rows are distinct.
LLVM lowers these vectors to whatever the processor has: AVX, SSE or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _row_pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _load(_: Any, rows: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, rows, *arguments), align=4)

    return _lanes(rows, types.intp), emit


def _store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row_pointer(context, builder, rows, *arguments[:2]), align=4)

    return types.void(rows, types.intp, _lanes), emit


def _spread(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


def _root(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_VECTOR, [_VECTOR])
        function = builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f32", fnty=function_type)
        return builder.call(function, arguments)

    return _lanes(_lanes), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def typed(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    apply: Any = intrinsic(typed)
    overload(operation)(
        lambda left, right: (
            (lambda left, right: apply(left, right)) if left == right == _lanes else None
        )
    )


load: Any = intrinsic(_load)
"""`load(rows, i)`: row `i` of a contiguous float32 array of shape (n, LANES)."""
store: Any = intrinsic(_store)
"""`store(rows, i, value)`: the reverse of `load`. Neither checks bounds."""
spread: Any = intrinsic(_spread)
"""`spread(x)`: `x` in every lane."""
root: Any = intrinsic(_root)
"""`root(value)`: the square root of every lane."""

_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
