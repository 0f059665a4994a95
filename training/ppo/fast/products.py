"""Matrix products for compiled code, by our own tiles or the BLAS that SciPy's wheels carry.

numba's own `np.dot` cannot add to its output, and takes seconds to compile.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from training.ppo.fast.tiles import BEAT_BLAS, HEIGHT, MOST_TERMS, WIDTH, flat_tile, tall_tile

# Called by name, as code that holds an address cannot be cached.
binding.add_symbol("scipy_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
_sgemm = types.ExternalFunction("scipy_sgemm", types.void(*[types.voidptr] * 13))
_AS_IS, _TRANSPOSED = map(np.uint8, b"NT")
# Not Python's integers, for each of which numba would compile `multiply` anew.
SET, ADD, ADD_TRANSPOSED = np.arange(3)


@intrinsic
def _address(context: Any, value: Any) -> Any:
    """Of an array's first item, or of a copy of a number: Fortran takes nothing by value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(value, types.Array):
            pointer = context.make_array(value)(context, builder, arguments[0]).data
        else:
            pointer = cgutils.alloca_once_value(builder, arguments[0])
        return builder.bitcast(pointer, cgutils.voidptr_t)

    return types.voidptr(value), generate


def multiply(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, shape: tuple[int, int, int], how: np.integer
) -> None:
    """`out` = `a` @ `b`, for float32 matrices that lie row by row at the start of vectors.

    `shape` is the rows of `out`, the length of each sum, and the columns of `out`. `how` says
    whether to overwrite `out`, to add to it, or to add to it with `a` transposed.
    """
    rows, inner, columns = shape
    if columns == 1 and how == ADD_TRANSPOSED:  # a column lies in memory as its transpose does
        a, b, rows, columns = b, a, 1, rows
    if BEAT_BLAS and columns % WIDTH == 0 and rows * inner * columns <= MOST_TERMS:
        strides = (1, rows, columns) if how == ADD_TRANSPOSED else (inner, 1, columns)
        whole = rows - rows % HEIGHT
        for column in range(0, columns, WIDTH):
            for row in range(0, whole, HEIGHT):
                tall_tile(a, b, out, (row, column, inner), strides, how != SET)
            for row in range(whole, rows):
                flat_tile(a, b, out, (row, column, inner), strides, how != SET)
        return
    width = _address(np.int32(columns))
    # BLAS goes column by column, and so computes outᵀ = bᵀ aᵀ.
    _sgemm(
        _address(_AS_IS),
        _address(_TRANSPOSED if how == ADD_TRANSPOSED else _AS_IS),
        width,
        _address(np.int32(rows)),
        _address(np.int32(inner)),
        _address(np.float32(1)),
        _address(b),
        width,
        _address(a),
        _address(np.int32(rows if how == ADD_TRANSPOSED else inner)),
        _address(np.float32(how != SET)),
        _address(out),
        width,
    )
