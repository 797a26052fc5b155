"""Sixteen floats as one value in a kernel: the pixels of a cell, or the channels of a layer.

Numba vectorises only long loops, and these are short. LLVM maps its vectors to whatever the processor has.
Vectors take +, -, * and /, with each other or with a number. Arrays are contiguous, and offsets are flat.
`Sums` are sixteen int32, for the network. They count as floats wherever a vector is wanted.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bgs.numerics.jit import kernel  # noqa: F401  (it makes this file part of its users' checksums)

LANES = 16
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR, _SUMS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INDEX, LANES)


class _Lanes(types.Type):
    """A vector of LLVM's, as a type of Numba's."""


VECTOR, SUMS = _Lanes("Vector"), _Lanes("Sums")
register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR if kind == VECTOR else _SUMS)
)


def _pick(builder: Any, one: Any, other: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(one, other, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _Lanes):
        return value if kind == VECTOR else builder.sitofp(value, _VECTOR)
    return _repeated(builder, context.cast(builder, value, kind, types.float32))


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INDEX(0))
    return _pick(builder, first, first, [0] * LANES)


def _paired(builder: Any, add: Callable[..., Any], one: Any, other: Any) -> Any:
    """The sums of neighbouring lanes, of two vectors end to end."""
    return add(*(_pick(builder, one, other, list(range(first, 2 * LANES, 2))) for first in range(2)))


def _call(builder: Any, name: str, *values: Any, result: Any = _VECTOR) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=signature)
    return builder.call(function, values, fastmath=("reassoc",) if result is _FLOAT else ())


def _lowering(emit: Callable[..., Any]) -> Any:
    """What gives `emit` its arguments as vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind) for value, kind in pairs))

    return generate


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, one, other: (VECTOR(one, other), _lowering(emit)))


def _unary(emit: Callable[..., Any], result: Any = VECTOR) -> Any:
    return intrinsic(lambda typing, value: (result(value), _lowering(emit)))


def _operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda typing: lambda a, b: VECTOR if VECTOR in (a, b) else None)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(symbol, *kinds)(_lowering(emit))


_operator(operator.add, ir.IRBuilder.fadd)
_operator(operator.sub, ir.IRBuilder.fsub)
_operator(operator.mul, ir.IRBuilder.fmul)
_operator(operator.truediv, ir.IRBuilder.fdiv)
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
above = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _VECTOR))  # 1 or 0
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
    return VECTOR(one, other, addend), _lowering(lambda builder, *values: _call(builder, "fmuladd", *values))


@intrinsic
def _means(typing: Any, sixteen: Any) -> Any:
    """The mean of each vector or number in a tuple. Together they cost a third of what they do singly."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = [
            _spread(context, builder, builder.extract_value(values[0], at), kind)
            for at, kind in enumerate(signature.args[0])
        ]
        while len(left) > 1:
            left = [_paired(builder, builder.fadd, *left[at : at + 2]) for at in range(0, len(left), 2)]
        return builder.fmul(left[0], _VECTOR([1 / LANES] * LANES))

    return VECTOR(sixteen), generate


@intrinsic
def _weigh(typing: Any, sums: Any, matrices: Any, matrix_at: Any, rows: Any, row_at: Any) -> Any:
    """`sums` plus a row of 16 int16 times a matrix of int16 (pair of inputs, output, input of the pair).

    Processors have one instruction for such a pair, and so do twice as much as they would with floats.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        (matrix,), (row,) = (
            _rows(context, builder, signature.args[n : n + 2], values[n : n + 2]) for n in (1, 3)
        )
        result = values[0]
        for pair in map(_INDEX, range(LANES // 2)):
            weights = builder.load(builder.gep(builder.bitcast(matrix, narrow.as_pointer()), [pair]), align=1)
            inputs = builder.load(builder.gep(builder.bitcast(row, _INDEX.as_pointer()), [pair]), align=1)
            inputs = builder.bitcast(_repeated(builder, inputs), narrow)
            products = builder.mul(builder.sext(weights, wide), builder.sext(inputs, wide))
            result = builder.add(result, _paired(builder, builder.add, products, products))
        return result

    return SUMS(SUMS, matrices, matrix_at, rows, row_at), generate


multiply_add: Any = _multiply_add
means: Any = _means
weigh: Any = _weigh
no_sums: Any = intrinsic(lambda typing: (SUMS(), lambda *_: _SUMS(None)))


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
    if (dtype := signature.args[0].dtype) == types.float32:
        return rows[0]
    return (builder.sitofp if dtype.signed else builder.uitofp)(rows[0], _VECTOR)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value, rows = values[-1], _rows(context, builder, signature.args[:-1], values[:-1])
    if (dtype := signature.args[0].dtype) != types.float32:
        whole = builder.fptosi(_call(builder, "rint", value) if dtype.signed else value, _SUMS)
        value = builder.trunc(whole, ir.VectorType(ir.IntType(dtype.bitwidth), LANES))
    for number, row in enumerate(rows):
        lanes = list(range(number * LANES // len(rows), (number + 1) * LANES // len(rows)))
        builder.store(_pick(builder, value, value, lanes), row, align=1)
    return context.get_dummy_value()


# Of uint8, int16 or float32. What is stored must fit; it is rounded down for uint8, and else to the nearest.
load: Any = intrinsic(lambda typing, array, at: (VECTOR(array, at), _load))
load_cell: Any = intrinsic(lambda typing, array, at, width: (VECTOR(array, at, width), _load))
store: Any = intrinsic(lambda typing, array, at, value: (types.void(array, at, VECTOR), _store))
store_cell: Any = intrinsic(
    lambda typing, array, at, width, value: (types.void(array, at, width, VECTOR), _store)
)
