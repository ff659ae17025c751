"""Eight float64s as one value in a kernel.

A compiler's own vector loop takes a short row's last entries one by one, and spends most of its
time finding out how long the row is. Here a mask cuts the row instead.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from nbreplay.jit import inlined

LANES = 8
_WIDE, _ALIGN = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)(8)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_TYPE = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WIDE))


def _call(builder: Any, name: str, result: Any, *given: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given, **flags)


def _repeated(builder: Any, value: Any) -> Any:
    lanes = ir.VectorType(value.type, LANES)(None)
    for lane in range(LANES):
        lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
    return lanes


def _span(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """The address, alignment and mask, from the arguments (array, start, count)."""
    array, start, count = values[:3]
    assert signature.args[0].is_contig
    data = context.make_array(signature.args[0])(context, builder, array).data
    places = ir.VectorType(count.type, LANES)(list(range(LANES)))
    mask = builder.icmp_signed("<", places, _repeated(builder, count))
    return builder.gep(data, [start]), _ALIGN, mask


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Up to `count` entries of a contiguous array, and then zeros."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        span = _span(context, builder, *call)
        return _call(builder, f"llvm.masked.load.v{LANES}f64.p0", _WIDE, *span, _WIDE(None))

    return _TYPE(array, types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, start: Any, count: Any, lanes: Any) -> Any:
    """Write up to `count` of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        span = _span(context, builder, signature, values)
        _call(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), values[3], *span)

    return types.none(array, types.int64, types.int64, _TYPE), emit


@intrinsic  # type: ignore[untyped-decorator]
def repeated(typing: Any, value: Any) -> Any:
    return _TYPE(types.float64), lambda _, builder, signature, values: _repeated(builder, *values)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing: Any, one: Any, other: Any, plus: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f64", _WIDE, *values)

    return _TYPE(_TYPE, _TYPE, _TYPE), emit


@intrinsic  # type: ignore[untyped-decorator]
def total(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f64", ir.DoubleType()(-0.0)
        return _call(builder, name, zero.type, zero, *values, fastmath=("reassoc",))

    return types.float64(_TYPE), emit


@inlined
def scaled(times: float, lanes: Any) -> Any:
    return multiply_add(repeated(times), lanes, repeated(-0.0))
