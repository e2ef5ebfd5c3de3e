"""A Numba type that holds one value for each of `WIDTH` neighbouring pixels.

Arithmetic on lanes is packed instructions by construction, on any processor: LLVM splits a vector
into the registers at hand. Left to the loop vectoriser, kernels with dozens of planes stay scalar.
A Python number takes the precision of the lanes that it meets, so nothing widens by accident.

This file is part of the cache key of stokesd.processing.jit, as are all that name it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from stokesd.processing.lane_type import (
    INDEX,
    REAL,
    LanesType,
    add,
    common_type,
    compiled,
    joined,
    lanes_of,
    multiply,
    negated,
    parts_of,
    vector_of,
)
from stokesd.processing.lane_type import WIDTH as WIDTH

Lanes = Any
"""Real, complex or boolean lanes. They exist in compiled code only."""


def _primitive(result: Any, operands: Any, rule: Callable[..., Any]) -> Any:
    """What `intrinsic` wants, from a rule that is given the builder and the operands' parts."""
    common = common_type(*operands) or REAL

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return joined(
            builder, rule(builder, *(parts_of(context, builder, *p, common.part) for p in pairs))
        )

    return result(*operands), lower


def _call(builder: Any, name: str, x: Any) -> Any:
    bits = 64 if x.type.element == ir.DoubleType() else 32
    signature = ir.FunctionType(x.type, [x.type])
    name = f"llvm.{name}.v{WIDTH}f{bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [x])


@compiled
def full(_: Any, number: Any) -> Any:
    """The same float32 in every lane."""
    return _primitive(REAL, [number], lambda builder, x: x)


@compiled
def pair(_: Any, real: Any, imag: Any) -> Any:
    """Complex lanes from their parts."""
    return _primitive(lanes_of(real.part, True), [real, imag], lambda builder, x, y: x + y)


@compiled
def conj(_: Any, z: Any) -> Any:
    return _primitive(z, [z], lambda builder, z: z[:1] + negated(builder, z[1:]))


@compiled
def dot(_: Any, a: Any, b: Any) -> Any:
    """Re(a b*); so `dot(a, a)` is the power of a."""

    def rule(builder: Any, a: list[Any], b: list[Any]) -> Any:
        return add(builder, multiply(builder, a[:1], b[:1]), multiply(builder, a[1:], b[1:]))

    return _primitive(LanesType(a.part), [a, b], rule)


@compiled
def sqrt(_: Any, x: Any) -> Any:
    return _primitive(x, [x], lambda builder, x: [_call(builder, "sqrt", *x)])


@compiled
def magnitude(_: Any, x: Any) -> Any:
    """The absolute value of real lanes."""
    return _primitive(x, [x], lambda builder, x: [_call(builder, "fabs", *x)])


def _bound(comparison: str) -> Callable[..., Any]:
    return lambda builder, x, y: [builder.select(builder.fcmp_ordered(comparison, *x, *y), *y, *x)]


@compiled
def at_least(_: Any, x: Any, floor: Any) -> Any:
    """The larger of the two. A NaN in `x` stays."""
    return _primitive(x, [x, floor], _bound("<"))


@compiled
def at_most(_: Any, x: Any, ceiling: Any) -> Any:
    """The smaller of the two. A NaN in `x` stays."""
    return _primitive(x, [x, ceiling], _bound(">"))


@compiled
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    result = common_type(a, b) or REAL

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, y = (
            parts_of(context, builder, signature.args[i], values[i], result.part) for i in (1, 2)
        )
        return joined(builder, [builder.select(values[0], *p) for p in zip(x, y, strict=True)])

    return result(mask, a, b), lower


@compiled
def anywhere(_: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), lower


@compiled
def double(_: Any, x: Any) -> Any:
    wide = vector_of(types.float64)
    result = lanes_of(types.float64, x.is_complex)
    return _primitive(result, [x], lambda builder, x: [builder.fpext(part, wide) for part in x])


@compiled
def single(_: Any, x: Any) -> Any:
    narrow = vector_of(types.float32)
    result = lanes_of(types.float32, x.is_complex)
    return _primitive(result, [x], lambda builder, x: [builder.fptrunc(part, narrow) for part in x])


@compiled
def octave(_: Any, x: Any) -> Any:
    """For positive float32 x = m 2^e with m in [1, 2): m as the real part, e as the imaginary."""
    integers = ir.VectorType(INDEX, WIDTH)

    def rule(builder: Any, x: list[Any]) -> Any:
        bits = builder.bitcast(x[0], integers)
        mantissa = builder.or_(builder.and_(bits, integers(2**23 - 1)), integers(127 << 23))
        exponent = builder.sub(builder.lshr(bits, integers(23)), integers(127))
        return [builder.bitcast(mantissa, x[0].type), builder.sitofp(exponent, x[0].type)]

    return _primitive(lanes_of(types.float32, True), [x], rule)
