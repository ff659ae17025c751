"""Vector operations for kernels, over the first `length` entries."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nbreplay.data.arrays import Floats
from nbreplay.jit import vectorised

STRIDE = 16
"""The entries that one turn of a vectorised loop takes. What is left over goes one by one."""
LANES = 8


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    block = np.zeros(math.prod(shape) + 7)
    return block[-block.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


@vectorised
def dot(left: Floats, right: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@vectorised
def two_dots(one: Floats, other: Floats, right: Floats, length: int) -> tuple[float, float]:
    """A quarter fewer loads than two calls of `dot`, and loads are what they wait for."""
    first = second = 0.0
    for i in range(length):
        first += one[i] * right[i]
        second += other[i] * right[i]
    return first, second


@vectorised
def add_scaled(target: Floats, times: float, values: Floats, length: int) -> None:
    for i in range(length):
        target[i] += times * values[i]


@intrinsic  # type: ignore[untyped-decorator]
def scale_lanes(typing: Any, out: Any, at: Any, times: Any, x: Any, start: Any, count: Any) -> Any:
    """out[at + j] = times·x[start + j] for j under both `count` and `LANES`, in one masked
    instruction. A loop that short would spend most of its time finding out how long it is."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        wide, align = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)(8)

        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.gep(data, [values[array + 1]])

        def spread(value: Any) -> Any:
            lanes = ir.VectorType(value.type, LANES)(None)
            for lane in range(LANES):
                lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
            return lanes

        def masked(name: str, result: Any, *given: Any) -> Any:
            kind = ir.FunctionType(result, [each.type for each in given])
            name = f"llvm.masked.{name}.v{LANES}f64.p0"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

        places = ir.VectorType(values[5].type, LANES)(list(range(LANES)))
        mask = builder.icmp_signed("<", places, spread(values[5]))
        loaded = masked("load", wide, address(3), align, mask, wide(None))
        scaled = builder.fmul(spread(values[2]), loaded)
        masked("store", ir.VoidType(), scaled, address(0), align, mask)

    return types.none(out, types.int64, types.float64, x, types.int64, types.int64), emit
