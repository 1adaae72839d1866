"""SIMD vectors of float32 for kernels, which LLVM keeps in registers.

LLVM's auto-vectorizer cannot carry several accumulators through an 81-iteration loop without spilling them, which
matrix products depend on. These vectors compile to AVX-512, AVX2 or NEON. The four arithmetic operators accept two
vectors, or a vector and a scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from malgwi.core.types import Floats
from malgwi.numerics.jit import LOG2_E, MIN_EXPONENT, approximate_exp2, inlined

type Vector = Any


def _detect_lane_count() -> int:
    """The lanes of two x86 registers, so that four accumulators saturate both multiply units."""
    try:
        return 32 if binding.get_host_cpu_features().get("avx512f") else 16
    except RuntimeError:  # LLVM cannot query this CPU's features
        return 16


LANES = _detect_lane_count()
CACHE_LINE = 64  # bytes
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS, _EXPONENT_BIAS, _SQRT_HALF_BITS = 23, 127, 0x3F3504F3


def allocate_vectors(row_count: int) -> Floats:
    """An uninitialized array of shape (row_count, LANES), aligned so that no load spans two cache lines."""
    buffer = np.empty(row_count * LANES + CACHE_LINE // 4, np.float32)
    start = -buffer.ctypes.data % CACHE_LINE // 4
    return buffer[start : start + row_count * LANES].reshape(row_count, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("malgwi.Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_vector(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if numba_type == _VECTOR:
        return value
    first_lane = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, numba_type, types.float32), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first_lane, first_lane, _INTEGERS(None))


def _make_lanewise_codegen(emit_ir: Callable[..., Any]) -> Callable[..., Any]:
    """A Numba code generator that calls `emit_ir(builder, *vectors)`, broadcasting scalar operands."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_ir(
            builder,
            *(_as_vector(context, builder, *typed_value) for typed_value in zip(signature.args, values, strict=True)),
        )

    return generate_code


def _register_operator(operation: Callable[..., Any], emit_ir: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda left, right: _VECTOR if _VECTOR in (left, right) else None)
    for operand_types in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
        lower_builtin(operation, *operand_types)(_make_lanewise_codegen(emit_ir))


_register_operator(operator.add, ir.IRBuilder.fadd)
_register_operator(operator.sub, ir.IRBuilder.fsub)
_register_operator(operator.mul, ir.IRBuilder.fmul)
_register_operator(operator.truediv, ir.IRBuilder.fdiv)


def _get_row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    base_pointer = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(base_pointer, _FLOATS.as_pointer()), [row])


@intrinsic  # type: ignore[untyped-decorator]
def load_vector(_: Any, array: Any, row: Any) -> Any:
    """Load one row of an array from `allocate_vectors`."""
    return _VECTOR(array, row), lambda context, builder, *call: builder.load(
        _get_row_pointer(context, builder, *call), align=4
    )


@intrinsic  # type: ignore[untyped-decorator]
def store_vector(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _get_row_pointer(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, row, vector), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def broadcast_scalar(_: Any, number: Any) -> Any:
    """A vector with `number` in every lane."""
    return _VECTOR(number), _make_lanewise_codegen(lambda _, vector: vector)


@intrinsic  # type: ignore[untyped-decorator]
def vector_max(_: Any, left: Any, right: Any) -> Any:
    return _VECTOR(left, right), _make_lanewise_codegen(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic  # type: ignore[untyped-decorator]
def _vector_floor(_: Any, vector: Any) -> Any:
    def emit_ir(builder: Any, value: Any) -> Any:
        function_type = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, f"llvm.floor.v{LANES}f32"), [value]
        )

    return _VECTOR(vector), _make_lanewise_codegen(emit_ir)


@intrinsic  # type: ignore[untyped-decorator]
def _vector_exp2_integer(_: Any, exponent: Any) -> Any:
    def emit_ir(builder: Any, value: Any) -> Any:
        biased = builder.add(builder.fptosi(value, _INTEGERS), _INTEGERS([_EXPONENT_BIAS] * LANES))
        return builder.bitcast(builder.shl(biased, _INTEGERS([_MANTISSA_BITS] * LANES)), _FLOATS)

    return _VECTOR(exponent), _make_lanewise_codegen(emit_ir)


@intrinsic  # type: ignore[untyped-decorator]
def _extract_exponent(_: Any, vector: Any) -> Any:
    """The base-2 exponent that leaves a mantissa between sqrt(1/2) and sqrt(2)."""

    def emit_ir(builder: Any, value: Any) -> Any:
        bits = builder.sub(builder.bitcast(value, _INTEGERS), _INTEGERS([_SQRT_HALF_BITS] * LANES))
        return builder.sitofp(builder.ashr(bits, _INTEGERS([_MANTISSA_BITS] * LANES)), _FLOATS)

    return _VECTOR(vector), _make_lanewise_codegen(emit_ir)


@inlined
def vector_exp(x: Vector) -> Vector:
    """exp(x) for x <= 0, to five significant digits."""
    log2_value = vector_max(x, MIN_EXPONENT) * LOG2_E
    exponent = _vector_floor(log2_value)
    return approximate_exp2(log2_value - exponent) * _vector_exp2_integer(exponent)


@inlined
def vector_log(x: Vector) -> Vector:
    """log(x) for a normal float x > 0, to five decimals."""
    exponent = _extract_exponent(x)
    mantissa = x * _vector_exp2_integer(0 - exponent)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return exponent * (1 / LOG2_E) + ratio * (2 + square * (2 / 3 + square * 0.41))
