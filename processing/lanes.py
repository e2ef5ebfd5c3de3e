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
from numba.extending import intrinsic

from stokesd.processing.lane_type import (
    INDEX,
    REAL,
    LanesType,
    add,
    common_type,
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
Pointer = Any
"""The address of a float32."""

_POINTER = types.CPointer(types.float32)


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


def _compiled(definition: Callable[..., Any]) -> Any:
    return intrinsic(definition)


@_compiled
def full(_: Any, number: Any) -> Any:
    """The same float32 in every lane."""
    return _primitive(REAL, [number], lambda builder, x: x)


@_compiled
def pair(_: Any, real: Any, imag: Any) -> Any:
    """Complex lanes from their parts."""
    return _primitive(lanes_of(real.part, True), [real, imag], lambda builder, x, y: x + y)


@_compiled
def conj(_: Any, z: Any) -> Any:
    return _primitive(z, [z], lambda builder, z: z[:1] + negated(builder, z[1:]))


@_compiled
def dot(_: Any, a: Any, b: Any) -> Any:
    """Re(a b*); so `dot(a, a)` is the power of a."""

    def rule(builder: Any, a: list[Any], b: list[Any]) -> Any:
        return add(builder, multiply(builder, a[:1], b[:1]), multiply(builder, a[1:], b[1:]))

    return _primitive(LanesType(a.part), [a, b], rule)


@_compiled
def sqrt(_: Any, x: Any) -> Any:
    return _primitive(x, [x], lambda builder, x: [_call(builder, "sqrt", *x)])


@_compiled
def magnitude(_: Any, x: Any) -> Any:
    """The absolute value of real lanes."""
    return _primitive(x, [x], lambda builder, x: [_call(builder, "fabs", *x)])


def _bound(comparison: str) -> Callable[..., Any]:
    return lambda builder, x, y: [builder.select(builder.fcmp_ordered(comparison, *x, *y), *y, *x)]


@_compiled
def at_least(_: Any, x: Any, floor: Any) -> Any:
    """The larger of the two. A NaN in `x` stays."""
    return _primitive(x, [x, floor], _bound("<"))


@_compiled
def at_most(_: Any, x: Any, ceiling: Any) -> Any:
    """The smaller of the two. A NaN in `x` stays."""
    return _primitive(x, [x, ceiling], _bound(">"))


@_compiled
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    result = common_type(a, b) or REAL

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, y = (
            parts_of(context, builder, signature.args[i], values[i], result.part) for i in (1, 2)
        )
        return joined(builder, [builder.select(values[0], *p) for p in zip(x, y, strict=True)])

    return result(mask, a, b), lower


@_compiled
def anywhere(_: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), lower


@_compiled
def double(_: Any, x: Any) -> Any:
    wide = vector_of(types.float64)
    result = lanes_of(types.float64, x.is_complex)
    return _primitive(result, [x], lambda builder, x: [builder.fpext(part, wide) for part in x])


@_compiled
def single(_: Any, x: Any) -> Any:
    narrow = vector_of(types.float32)
    result = lanes_of(types.float32, x.is_complex)
    return _primitive(result, [x], lambda builder, x: [builder.fptrunc(part, narrow) for part in x])


@_compiled
def octave(_: Any, x: Any) -> Any:
    """For positive float32 x = m 2^e with m in [1, 2): m as the real part, e as the imaginary."""
    integers = ir.VectorType(INDEX, WIDTH)

    def rule(builder: Any, x: list[Any]) -> Any:
        bits = builder.bitcast(x[0], integers)
        mantissa = builder.or_(builder.and_(bits, integers(2**23 - 1)), integers(127 << 23))
        exponent = builder.sub(builder.lshr(bits, integers(23)), integers(127))
        return [builder.bitcast(mantissa, x[0].type), builder.sitofp(exponent, x[0].type)]

    return _primitive(lanes_of(types.float32, True), [x], rule)


@_compiled
def pointer(_: Any, address: Any) -> Any:
    """A pointer to float32 from `array.ctypes.data`. The caller keeps the array alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(_POINTER))

    return _POINTER(address), lower


@_compiled
def shift(_: Any, start: Any, floats: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return start(start, types.intp), lower


def _slot(builder: Any, start: Any, index: Any, count: int = 1) -> Any:
    first = builder.gep(start, [builder.mul(index, index.type(WIDTH))])
    return builder.bitcast(first, ir.VectorType(ir.FloatType(), count * WIDTH).as_pointer())


def _getter(result: LanesType) -> Any:
    def get(_: Any, start: Any, index: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = vector_of(result.part)
            address = builder.bitcast(_slot(builder, *values), kind.as_pointer())
            return builder.load(address, align=4)

        return result(start, types.intp), lower

    return _compiled(get)


get = _getter(REAL)
"""`get(start, index)`: the `index`-th slot of `WIDTH` floats after `start`."""
get_double = _getter(LanesType(types.float64))
"""The same for float64 lanes, which fill that slot and the next."""


@_compiled
def put(_: Any, start: Any, index: Any, value: Any) -> Any:
    """The inverse of `get` and `get_double`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_slot(builder, *values[:2]), values[2].type.as_pointer())
        builder.store(values[2], address, align=4)
        return context.get_dummy_value()

    return None if value.is_complex else (types.none(start, types.intp, value), lower)


def _shuffled(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INDEX, len(order))(order))


@_compiled
def slide(_: Any, here: Any, following: Any, by: Any) -> Any:
    """The values that begin `by` lanes into `here`. `by` is a literal."""
    if not isinstance(by, types.IntegerLiteral):
        return None
    order = [*range(by.literal_value, by.literal_value + WIDTH)]
    return REAL(here, following, by), lambda _, builder, __, v: _shuffled(
        builder, v[0], v[1], order
    )


@_compiled
def prefetch(_: Any, start: Any) -> Any:
    """Ask for a cache line that will soon be read. Any address is harmless."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = builder.bitcast(values[0], cgutils.voidptr_t), INDEX(0), INDEX(2), INDEX(1)
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments
        )
        return context.get_dummy_value()

    return types.none(start), lower


@_compiled
def get_matrices(_: Any, start: Any) -> Any:
    """Complex64 2 x 2 matrices that lie one after another, as four complex lanes."""
    result = types.UniTuple(lanes_of(types.float32, True), 4)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = context.get_constant(types.intp, 0)
        whole = builder.load(_slot(builder, values[0], index, 8), align=4)
        parts = [_shuffled(builder, whole, whole, [*range(i, 8 * WIDTH, 8)]) for i in range(8)]
        elements = [joined(builder, parts[i : i + 2]) for i in range(0, 8, 2)]
        return context.make_tuple(builder, result, elements)

    return result(start), lower


@_compiled
def put_matrices(_: Any, start: Any, matrix: Any) -> Any:
    """The inverse of `get_matrices`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        elements = cgutils.unpack_tuple(builder, values[1], 4)
        parts = [part for z in elements for part in cgutils.unpack_tuple(builder, z, 2)]
        while len(parts) > 1:
            order = [*range(2 * parts[0].type.count)]
            parts = [
                _shuffled(builder, parts[i], parts[i + 1], order) for i in range(0, len(parts), 2)
            ]
        order = [part * WIDTH + lane for lane in range(WIDTH) for part in range(8)]
        whole = _shuffled(builder, parts[0], parts[0], order)
        index = context.get_constant(types.intp, 0)
        builder.store(whole, _slot(builder, values[0], index, 8), align=4)
        return context.get_dummy_value()

    return types.none(start, matrix), lower


@_compiled
def transpose(_: Any, source: Any, step: Any, target: Any, pitch: Any) -> Any:
    """Transpose a square whose rows lie `step` floats apart, and in the target `pitch`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def row(start: Any, floats: Any, i: int) -> Any:
            first = builder.gep(start, [builder.mul(floats, floats.type(i))])
            return _slot(builder, first, floats.type(0))

        rows = [builder.load(row(values[0], values[1], i), align=4) for i in range(WIDTH)]
        half = WIDTH // 2
        zips = [[base + i // 2 + i % 2 * WIDTH for i in range(WIDTH)] for base in (0, half)]
        for _ in range(half.bit_length()):  # So many perfect shuffles make the transpose.
            rows = [
                _shuffled(builder, rows[i], rows[i + half], order)
                for i in range(half)
                for order in zips
            ]
        for i in range(WIDTH):
            builder.store(rows[i], row(values[2], values[3], i), align=4)
        return context.get_dummy_value()

    return types.none(source, types.intp, target, types.intp), lower


@_compiled
def borrowed(_: Any, arrays: Any) -> Any:
    """An array, or the arrays in a tuple, with no owner: only for a kernel's own arguments.

    Numba otherwise counts references, atomically, wherever a loop passes an array on.
    """

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, types.BaseTuple):
            for i, member in enumerate(kind):
                part = disown(context, builder, member, builder.extract_value(value, i))
                value = builder.insert_value(value, part, i)
        return value

    return arrays(arrays), lambda context, builder, _, args: disown(context, builder, arrays, *args)
