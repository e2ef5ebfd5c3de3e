"""A Numba type that holds one value for each of 16 neighbouring pixels.

Arithmetic on lanes is packed instructions by construction, on any processor: LLVM splits a vector
into the registers at hand. Left to the loop vectoriser, kernels with dozens of planes stay scalar.
A Python number takes the precision of the lanes that it meets, so nothing widens by accident.

This file is part of the cache key of stokesd.processing.jit, as are all that name it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

WIDTH = 16

Lanes = Any
"""Real, complex or boolean lanes. They exist in compiled code only."""
Pointer = Any
"""The address of a float32."""

_FLAGS = ("contract",)  # Fused multiply-add, but no reordering: sums keep their order.
_INDEX = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        self.is_complex = isinstance(scalar, types.Complex)
        self.part = scalar.underlying_float if self.is_complex else scalar
        super().__init__(f"Lanes({scalar})")


def _vector(part: Any) -> Any:
    element = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
    return ir.VectorType(element.get(part, ir.IntType(1)), WIDTH)


@register_model(LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        vector = _vector(lanes.part)
        super().__init__(manager, lanes, ir.ArrayType(vector, 2) if lanes.is_complex else vector)


_REAL, _MASK = LanesType(types.float32), LanesType(types.boolean)
_POINTER = types.CPointer(types.float32)


def _lanes(part: Any, is_complex: bool) -> LanesType:
    complex_of = {types.float32: types.complex64, types.float64: types.complex128}
    return LanesType(complex_of[part] if is_complex else part)


def _common(*operands: Any) -> LanesType | None:
    """The type of a result, or None where there are no lanes, or lanes of mixed precision."""
    lanes = [operand for operand in operands if isinstance(operand, LanesType)]
    if len({each.part for each in lanes}) != 1:
        return None
    return _lanes(lanes[0].part, any(each.is_complex for each in lanes))


def _parts(context: Any, builder: Any, kind: Any, value: Any, part: Any) -> list[Any]:
    """The real vector of `value`, then the imaginary one if it has one."""
    if not isinstance(kind, LanesType):
        scalar = context.cast(builder, value, kind, part)
        first = builder.insert_element(_vector(part)(None), scalar, _INDEX(0))
        return [builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))]
    return list(cgutils.unpack_tuple(builder, value, 2)) if kind.is_complex else [value]


def _joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def _operation(name: Any, rule: Callable[..., list[Any]], result: Any = None) -> None:
    """Define a binary operator on lanes and numbers by a rule on their parts."""

    @type_callable(name)  # type: ignore[untyped-decorator]
    def _(_: Any) -> Any:
        return lambda a, b: _common(a, b) and (result or _common(a, b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = next(kind.part for kind in signature.args if isinstance(kind, LanesType))
        operands = zip(signature.args, values, strict=True)
        return _joined(
            builder, rule(builder, *(_parts(context, builder, *o, part) for o in operands))
        )

    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(name, *kinds)(lower)


def _add(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    both = [builder.fadd(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=False)]
    return both + a[len(b) :] + b[len(a) :]


def _negated(builder: Any, a: list[Any]) -> list[Any]:
    return [builder.fneg(x, flags=_FLAGS) for x in a]


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    terms = [builder.fmul(x, y, flags=_FLAGS) for x in a for y in b]
    if len(terms) < 4:
        return terms
    return _add(builder, terms[:2], [*_negated(builder, terms[3:]), terms[2]])


def _divide(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    (real,) = b
    return [builder.fdiv(x, real, flags=_FLAGS) for x in a]


_operation(operator.add, _add)
_operation(operator.sub, lambda builder, a, b: _add(builder, a, _negated(builder, b)))
_operation(operator.mul, _multiply)
_operation(operator.truediv, _divide)
_operation(operator.gt, lambda builder, a, b: [builder.fcmp_ordered(">", *a, *b)], _MASK)
_operation(operator.lt, lambda builder, a, b: [builder.fcmp_ordered("<", *a, *b)], _MASK)
_operation(operator.and_, lambda builder, a, b: [builder.and_(*a, *b)])


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = LanesType

    def generic_resolve(self, lanes: LanesType, name: str) -> Any:
        return LanesType(lanes.part) if lanes.is_complex and name in ("real", "imag") else None


@lower_getattr_generic(LanesType)  # type: ignore[untyped-decorator]
def _attribute(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    return builder.extract_value(value, ("real", "imag").index(name))


def _primitive(result: Any, operands: Any, rule: Callable[..., Any]) -> Any:
    """What `intrinsic` wants, from a rule that is given the builder and the operands' parts."""
    common = _common(*operands) or _REAL

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return _joined(
            builder, rule(builder, *(_parts(context, builder, *p, common.part) for p in pairs))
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
    return _primitive(_REAL, [number], lambda builder, x: x)


@_compiled
def pair(_: Any, real: Any, imag: Any) -> Any:
    """Complex lanes from their parts."""
    return _primitive(_lanes(real.part, True), [real, imag], lambda builder, x, y: x + y)


@_compiled
def conj(_: Any, z: Any) -> Any:
    return _primitive(z, [z], lambda builder, z: z[:1] + _negated(builder, z[1:]))


@_compiled
def dot(_: Any, a: Any, b: Any) -> Any:
    """Re(a b*); so `dot(a, a)` is the power of a."""

    def rule(builder: Any, a: list[Any], b: list[Any]) -> Any:
        return _add(builder, _multiply(builder, a[:1], b[:1]), _multiply(builder, a[1:], b[1:]))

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
    result = _common(a, b) or _REAL

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, y = (_parts(context, builder, signature.args[i], values[i], result.part) for i in (1, 2))
        return _joined(builder, [builder.select(values[0], *p) for p in zip(x, y, strict=True)])

    return result(mask, a, b), lower


@_compiled
def anywhere(_: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), lower


@_compiled
def double(_: Any, x: Any) -> Any:
    wide = _vector(types.float64)
    result = _lanes(types.float64, x.is_complex)
    return _primitive(result, [x], lambda builder, x: [builder.fpext(part, wide) for part in x])


@_compiled
def single(_: Any, x: Any) -> Any:
    narrow = _vector(types.float32)
    result = _lanes(types.float32, x.is_complex)
    return _primitive(result, [x], lambda builder, x: [builder.fptrunc(part, narrow) for part in x])


@_compiled
def octave(_: Any, x: Any) -> Any:
    """For positive float32 x = m 2^e with m in [1, 2): m as the real part, e as the imaginary."""
    integers = ir.VectorType(_INDEX, WIDTH)

    def rule(builder: Any, x: list[Any]) -> Any:
        bits = builder.bitcast(x[0], integers)
        mantissa = builder.or_(builder.and_(bits, integers(2**23 - 1)), integers(127 << 23))
        exponent = builder.sub(builder.lshr(bits, integers(23)), integers(127))
        return [builder.bitcast(mantissa, x[0].type), builder.sitofp(exponent, x[0].type)]

    return _primitive(_lanes(types.float32, True), [x], rule)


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


@_compiled
def get(_: Any, start: Any, index: Any) -> Any:
    """The `index`-th group of 16 floats after `start`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_slot(builder, *values), align=4)

    return _REAL(start, types.intp), lower


@_compiled
def put(_: Any, start: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _slot(builder, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.none(start, types.intp, _REAL), lower


def _shuffled(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(order))(order))


@_compiled
def get_matrices(_: Any, start: Any) -> Any:
    """16 complex64 2 x 2 matrices that lie one after another, as four complex lanes."""
    result = types.UniTuple(_lanes(types.float32, True), 4)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = context.get_constant(types.intp, 0)
        whole = builder.load(_slot(builder, values[0], index, 8), align=4)
        parts = [_shuffled(builder, whole, whole, [*range(i, 8 * WIDTH, 8)]) for i in range(8)]
        elements = [_joined(builder, parts[i : i + 2]) for i in range(0, 8, 2)]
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
            parts = [_shuffled(builder, *parts[i : i + 2], order) for i in range(0, len(parts), 2)]
        order = [part * WIDTH + lane for lane in range(WIDTH) for part in range(8)]
        whole = _shuffled(builder, parts[0], parts[0], order)
        index = context.get_constant(types.intp, 0)
        builder.store(whole, _slot(builder, values[0], index, 8), align=4)
        return context.get_dummy_value()

    return types.none(start, matrix), lower


@_compiled
def transpose(_: Any, source: Any, step: Any, target: Any, pitch: Any) -> Any:
    """Transpose a 16 x 16 tile. Rows lie `step` floats apart, and in the target `pitch`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def row(start: Any, floats: Any, i: int) -> Any:
            first = builder.gep(start, [builder.mul(floats, floats.type(i))])
            return _slot(builder, first, floats.type(0))

        rows = [builder.load(row(*values[:2], i), align=4) for i in range(WIDTH)]
        half = WIDTH // 2
        zips = [[base + i // 2 + i % 2 * WIDTH for i in range(WIDTH)] for base in (0, half)]
        for _ in range(4):  # Four perfect shuffles make the transpose.
            rows = [
                _shuffled(builder, *rows[i::half], order) for i in range(half) for order in zips
            ]
        for i in range(WIDTH):
            builder.store(rows[i], row(*values[2:], i), align=4)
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
