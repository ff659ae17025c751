"""64 bytes of floats as one value in a kernel: eight float64s, or sixteen float32s.

A compiler's own vector loop takes a short row's last entries one by one, and spends most of its
time finding out how long the row is. Here a mask cuts the row instead, and sums stay in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from nbreplay.kernels.jit import inlined

F64_WIDTH, F32_WIDTH = 8, 16


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, {types.float64: F64_WIDTH, types.float32: F32_WIDTH}[dtype]
        self.suffix = f"v{self.count}f{dtype.bitwidth}"
        super().__init__(f"Lanes({dtype})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.count))


def _call(builder: Any, name: str, result: Any, *given: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given, **flags)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    vector = ir.VectorType(value.type, count)(None)
    for lane in range(count):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _span(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """The address, alignment and mask, from the arguments (array, start, count)."""
    (array, start, count), kind = values[:3], signature.args[0]
    assert kind.is_contig
    data, vector = context.make_array(kind)(context, builder, array).data, _Vector(kind.dtype).count
    places = ir.VectorType(count.type, vector)(list(range(vector)))
    mask = builder.icmp_signed("<", places, _repeated(builder, count, vector))
    return builder.gep(data, [start]), ir.IntType(32)(kind.dtype.bitwidth // 8), mask


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Up to `count` entries of a contiguous array, and then zeros."""
    kind = _Vector(array.dtype)

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        span, wide = _span(context, builder, *call), context.get_value_type(kind)
        return _call(builder, f"llvm.masked.load.{kind.suffix}.p0", wide, *span, wide(None))

    return kind(array, types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, start: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` of the lanes."""
    kind = _Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        span = _span(context, builder, signature, values)
        _call(builder, f"llvm.masked.store.{kind.suffix}.p0", ir.VoidType(), values[3], *span)

    return types.none(array, types.int64, types.int64, kind), emit


@intrinsic  # type: ignore[untyped-decorator]
def repeated(typing: Any, value: Any) -> Any:
    kind = _Vector(value)
    return kind(value), lambda _, builder, __, values: _repeated(builder, values[0], kind.count)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing: Any, one: Any, other: Any, plus: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{one.suffix}", values[0].type, *values)

    return one(one, one, one), emit


@intrinsic  # type: ignore[untyped-decorator]
def add(typing: Any, one: Any, other: Any) -> Any:
    return one(one, one), lambda _, builder, __, values: builder.fadd(*values)


@intrinsic  # type: ignore[untyped-decorator]
def product(typing: Any, one: Any, other: Any) -> Any:
    return one(one, one), lambda _, builder, __, values: builder.fmul(*values)


@intrinsic  # type: ignore[untyped-decorator]
def where_positive(typing: Any, test: Any, vector: Any) -> Any:
    """The lanes in which `test` is over 0 or NaN, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = values[0].type(None)
        return builder.select(builder.fcmp_unordered(">", values[0], zeros), values[1], zeros)

    return test(test, test), emit


@intrinsic  # type: ignore[untyped-decorator]
def greater(typing: Any, one: Any, other: Any) -> Any:
    """Each lane of `one` that is greater than that of `other`, and else the latter."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return one(one, one), emit


@intrinsic  # type: ignore[untyped-decorator]
def greatest_lane(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{vector.suffix}"
        return _call(builder, name, values[0].type.element, *values)

    return vector.dtype(vector), emit


@intrinsic  # type: ignore[untyped-decorator]
def total(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.{vector.suffix}", values[0].type.element(-0.0)
        return _call(builder, name, zero.type, zero, *values, fastmath=("reassoc",))

    return vector.dtype(vector), emit


@inlined
def scaled(times: Any, vector: Any) -> Any:
    return product(repeated(times), vector)
