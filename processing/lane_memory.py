"""Loading, storing and rearranging `lanes`. Part of stokesd.processing.jit's cache key."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from stokesd.processing.lane_type import (
    INDEX,
    REAL,
    WIDTH,
    LanesType,
    compiled,
    joined,
    lanes_of,
    vector_of,
)

Pointer = Any
"""The address of a float32."""

_POINTER = types.CPointer(types.float32)


@compiled
def pointer(_: Any, address: Any) -> Any:
    """A pointer to float32 from `array.ctypes.data`. The caller keeps the array alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(_POINTER))

    return _POINTER(address), lower


@compiled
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

    return compiled(get)


get = _getter(REAL)
"""`get(start, index)`: the `index`-th slot of `WIDTH` floats after `start`."""
get_double = _getter(LanesType(types.float64))
"""The same for float64 lanes, which fill that slot and the next."""


@compiled
def put(_: Any, start: Any, index: Any, value: Any) -> Any:
    """The inverse of `get` and `get_double`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_slot(builder, *values[:2]), values[2].type.as_pointer())
        builder.store(values[2], address, align=4)
        return context.get_dummy_value()

    return None if value.is_complex else (types.none(start, types.intp, value), lower)


def _shuffled(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INDEX, len(order))(order))


@compiled
def slide(_: Any, here: Any, following: Any, by: Any) -> Any:
    """The values that begin `by` lanes into `here`. `by` is a literal."""
    if not isinstance(by, types.IntegerLiteral):
        return None
    order = [*range(by.literal_value, by.literal_value + WIDTH)]
    return REAL(here, following, by), lambda _, builder, __, v: _shuffled(
        builder, v[0], v[1], order
    )


@compiled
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


@compiled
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


@compiled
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


@compiled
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


@compiled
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
