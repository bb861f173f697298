"""Dot products over chosen columns, added to earlier ones.

BLAS would first need the columns gathered and signed, and the earlier products copied. This reads
all of them in place, and keeps a tile of sums in the processor's widest registers.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from slid_batch.features.compiled import compiled

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

# Twelve sums, three inputs and a factor fill the sixteen registers of AVX2. AVX-512 has 32.
_WIDTH, _ROWS = (16, 8) if binding.get_host_cpu_features().get("avx512f") else (8, 4)
_VECTORS = 3
_SPAN = _VECTORS * _WIDTH
TILE = 48
"""The rows of a block must be padded to a multiple of this."""

_LINE_BYTES = 64


def aligned_zeros(rows: int, columns: int) -> Floats:
    """NumPy would start anywhere in a cache line, and then every wide load would straddle two."""
    room = np.zeros(rows * columns + _LINE_BYTES // 4, np.float32)
    return room[-room.ctypes.data % _LINE_BYTES // 4 :][: rows * columns].reshape(rows, columns)


def _define_tile(
    _: Any,
    left: Any,
    right: Any,
    columns: Any,
    signs: Any,
    onto: Any,
    out: Any,
    row: Any,
    first: Any,
) -> Any:
    kinds = left, right, columns, signs, onto, out, row, first

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, columns, signs, onto, out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(kinds[:6], arguments[:6], strict=True)
        )
        row, first = arguments[6:]
        vector = ir.VectorType(ir.FloatType(), _WIDTH)

        def at(array: Any, line: Any, start: Any, offset: int) -> Any:
            index = builder.add(builder.mul(line, builder.extract_value(array.shape, 1)), start)
            return builder.gep(array.data, [builder.add(index, row.type(offset))])

        def vector_at(array: Any, line: Any, number: int) -> Any:
            return builder.bitcast(at(array, line, first, number * _WIDTH), vector.as_pointer())

        cells = [(down, across) for down in range(_ROWS) for across in range(_VECTORS)]
        lines = [builder.add(row, row.type(down)) for down in range(_ROWS)]
        starts = (builder.load(vector_at(onto, lines[d], a), align=4) for d, a in cells)
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]

        def spread(pointer: Any) -> Any:
            one = builder.insert_element(vector(None), builder.load(pointer), ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), _WIDTH)(None))

        with cgutils.for_range(builder, columns.nitems) as loop:
            column = builder.load(builder.gep(columns.data, [loop.index]))
            sign = spread(builder.gep(signs.data, [loop.index]))
            inputs = [builder.load(vector_at(right, column, a), align=4) for a in range(_VECTORS)]
            inputs = [builder.fmul(value, sign) for value in inputs]
            factors = [spread(at(left, column, row, down)) for down in range(_ROWS)]
            for (down, across), total in zip(cells, sums, strict=True):
                term = builder.fmul(factors[down], inputs[across], flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for (down, across), total in zip(cells, sums, strict=True):
            builder.store(builder.load(total), vector_at(out, lines[down], across), align=4)

    return types.void(*kinds), emit


_tile: Any = intrinsic(_define_tile)


@compiled("void(f4[:, ::1], f4[:, ::1], i8[::1], f4[::1], f4[:, ::1], f4[:, ::1])")
def add_products(
    left: Floats, right: Floats, columns: Indices, signs: Floats, onto: Floats, out: Floats
) -> None:
    """Set `out` to `onto + left[columns].T @ (signs[:, None] * right[columns])`."""
    for first in range(0, right.shape[1], _SPAN):
        for row in range(0, left.shape[1], _ROWS):
            _tile(left, right, columns, signs, onto, out, row, first)
