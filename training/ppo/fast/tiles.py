"""Small matrix products in the registers of AVX2 or AVX-512.

OpenBLAS's AVX2 routine first copies both matrices, which takes a third of a product as small as
ours. It uses that routine on an AVX-512 processor too, if it does not know the model.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = set(codegen.get_host_cpu_features().split(","))
BEAT_BLAS = {"+avx2", "+fma"} <= _FEATURES
# A tile's sums fill half the registers. In a product of more terms, the copies pay for themselves.
WIDTH, MOST_TERMS = (64, 128 * 512 * 512) if "+avx512f" in _FEATURES else (16, 128 * 64 * 64)
HEIGHT = 4
_ROW = ir.VectorType(ir.FloatType(), WIDTH)


def _tile_of(height: int) -> Any:
    @intrinsic
    def tile(typing: Any, a: Any, b: Any, out: Any, place: Any, strides: Any, adds: Any) -> Any:
        """`height` × WIDTH items of `out` = `a` @ `b`, from `place`'s row and column on.

        `place` ends with the length of each sum. `strides` are the steps to `a`'s next row and next
        column, and to the next row of `b` and `out`.
        """

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            left, right, result = (
                context.make_array(kind)(context, builder, value).data
                for kind, value in zip((a, b, out), arguments, strict=False)
            )
            top, column, inner = cgutils.unpack_tuple(builder, arguments[3])
            down, across, columns = cgutils.unpack_tuple(builder, arguments[4])
            fused = ir.FunctionType(_ROW, [_ROW] * 3)
            fma = cgutils.get_or_insert_function(builder.module, fused, f"llvm.fmuladd.v{WIDTH}f32")

            def row_of(matrix: Any, row: Any) -> Any:
                first = builder.gep(matrix, [builder.add(builder.mul(row, columns), column)])
                return builder.bitcast(first, _ROW.as_pointer())

            def spread(row: Any, term: Any) -> Any:
                at = builder.add(builder.mul(row, down), builder.mul(term, across))
                item = builder.load(builder.gep(left, [at]))
                lane = builder.insert_element(_ROW(None), item, ir.IntType(32)(0))
                return builder.shuffle_vector(
                    lane, lane, ir.VectorType(ir.IntType(32), WIDTH)(None)
                )

            rows = [builder.add(top, top.type(offset)) for offset in range(height)]
            sums = [cgutils.alloca_once_value(builder, _ROW(None)) for _ in rows]
            with builder.if_then(arguments[5]):
                for row, total in zip(rows, sums, strict=True):
                    builder.store(builder.load(row_of(result, row), align=4), total)
            with cgutils.for_range(builder, inner) as term:
                factors = builder.load(row_of(right, term.index), align=4)
                for row, total in zip(rows, sums, strict=True):
                    operands = spread(row, term.index), factors, builder.load(total)
                    builder.store(builder.call(fma, operands), total)
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.load(total), row_of(result, row), align=4)

        three = types.UniTuple(types.intp, 3)
        return types.void(a, b, out, three, three, types.boolean), generate

    return tile


tall_tile, flat_tile = _tile_of(HEIGHT), _tile_of(1)
