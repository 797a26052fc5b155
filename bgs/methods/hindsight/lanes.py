"""Sixteen floats as one value in a kernel: the pixels of a cell, or the channels of a layer.

Numba vectorises only long loops, and these are short. LLVM maps its vectors to whatever the processor has.
Vectors take +, -, * and /, with each other or with a number. Arrays are contiguous, and offsets are flat.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from bgs.numerics.jit import kernel  # noqa: F401  (it makes this file part of its users' checksums)

LANES = 16
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


VECTOR = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pick(builder: Any, one: Any, other: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(one, other, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == VECTOR:
        return value
    first = builder.insert_element(
        _VECTOR(None), context.cast(builder, value, kind, types.float32), _INDEX(0)
    )
    return _pick(builder, first, first, [0] * LANES)


def _call(builder: Any, name: str, *values: Any, result: Any = _VECTOR) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=signature)
    return builder.call(function, values, fastmath=("reassoc",) if result is _FLOAT else ())


def _on_vectors(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind) for value, kind in pairs))

    return result(*kinds), generate


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, one, other: _on_vectors(VECTOR, (one, other), emit))


def _unary(emit: Callable[..., Any], result: Any = VECTOR) -> Any:
    return intrinsic(lambda typing, value: _on_vectors(result, (value,), emit))


def _operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    operation = _binary(emit)
    overload(symbol, inline="always")(
        lambda a, b: (lambda a, b: operation(a, b)) if VECTOR in (a, b) else None
    )


_operator(operator.add, ir.IRBuilder.fadd)
_operator(operator.sub, ir.IRBuilder.fsub)
_operator(operator.mul, ir.IRBuilder.fmul)
_operator(operator.truediv, ir.IRBuilder.fdiv)
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
signed_like = _binary(lambda builder, a, b: _call(builder, "copysign", a, b))
filled = _unary(lambda builder, a: a)
size = _unary(lambda builder, a: _call(builder, "fabs", a))
root = _unary(lambda builder, a: _call(builder, "sqrt", a))
total = _unary(
    lambda builder, a: _call(builder, "vector.reduce.fadd", _FLOAT(-0.0), a, result=_FLOAT), types.float32
)
least = _unary(lambda builder, a: _call(builder, "vector.reduce.fmin", a, result=_FLOAT), types.float32)


@intrinsic
def _multiply_add(typing: Any, one: Any, other: Any, addend: Any) -> Any:
    """`one * other + addend`, as one instruction where there is one."""
    return _on_vectors(
        VECTOR, (one, other, addend), lambda builder, *values: _call(builder, "fmuladd", *values)
    )


multiply_add: Any = _multiply_add


def _rows(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Pointers to the vector at (array, offset), or to the rows of the cell at (array, offset, width)."""
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    at, *width = (context.cast(builder, v, k, types.intp) for v, k in zip(values[1:], kinds[1:], strict=True))
    starts = [builder.add(at, builder.mul(width[0], at.type(row))) for row in range(4)] if width else [at]
    row = ir.VectorType(context.get_data_type(kinds[0].dtype), LANES // len(starts))
    return [builder.bitcast(builder.gep(data, [start]), row.as_pointer()) for start in starts]


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rows = [builder.load(row, align=1) for row in _rows(context, builder, signature.args, values)]
    while len(rows) > 1:
        both = list(range(2 * rows[0].type.count))
        rows = [_pick(builder, rows[at], rows[at + 1], both) for at in range(0, len(rows), 2)]
    return rows[0] if rows[0].type == _VECTOR else builder.uitofp(rows[0], _VECTOR)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value, rows = values[-1], _rows(context, builder, signature.args[:-1], values[:-1])
    if signature.args[0].dtype == types.uint8:
        value = builder.fptoui(value, ir.VectorType(ir.IntType(8), LANES))
    for number, row in enumerate(rows):
        lanes = list(range(number * LANES // len(rows), (number + 1) * LANES // len(rows)))
        builder.store(_pick(builder, value, value, lanes), row, align=1)
    return context.get_dummy_value()


# Of uint8 or float32. What is stored as uint8 must lie from 0 to 255.
load: Any = intrinsic(lambda typing, array, at: (VECTOR(array, at), _load))
load_cell: Any = intrinsic(lambda typing, array, at, width: (VECTOR(array, at, width), _load))
store: Any = intrinsic(lambda typing, array, at, value: (types.void(array, at, VECTOR), _store))
store_cell: Any = intrinsic(
    lambda typing, array, at, width, value: (types.void(array, at, width, VECTOR), _store)
)
