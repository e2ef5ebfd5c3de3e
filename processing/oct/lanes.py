"""A Numba type for 16 float32 values, one from each of 16 A-lines.

Every A-line goes through the same arithmetic with the same tables, so one instruction serves
all 16 and no result depends on its neighbours. LLVM splits the type into whatever vectors the
processor has. The arrays that `load` and `store` reach are C-ordered float32, indexed as if
flat, and unchecked. Kernels use them through `stokesd.processing.jit`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class LanesType(numba.types.Type):  # type: ignore[misc]
    pass


_LANES = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _arithmetic(operation: Any, instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=("contract",))

    type_callable(operation)(lambda _: lambda a, b: a if a == b == _LANES else None)
    lower_builtin(operation, LanesType, LanesType)(generate)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.iadd, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, numba.intp), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return numba.void(array, numba.intp, _LANES), generate


@_intrinsic
def splat(_: Any, value: Any) -> Any:
    """The same value in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = builder.insert_element(_FLOATS(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(one, one, _INTEGERS([0] * LANES))

    return _LANES(numba.float32), generate


@_intrinsic
def transpose(_: Any, source: Any, start: Any, step: Any, target: Any, to: Any, pitch: Any) -> Any:
    """Transpose a 16 x 16 tile whose rows lie `step` apart into one with rows `pitch` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def row(at: int, i: int) -> Any:
            index = builder.add(args[at + 1], builder.mul(args[at + 2], args[at + 2].type(i)))
            return _address(context, builder, numba.void(signature.args[at]), (args[at], index))

        rows = [builder.load(row(0, i), align=4) for i in range(LANES)]
        half = LANES // 2
        zips = [[base + i // 2 + i % 2 * LANES for i in range(LANES)] for base in (0, half)]
        for _ in range(4):  # four perfect shuffles transpose 16 x 16
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], _INTEGERS(order))
                for i in range(half)
                for order in zips
            ]
        for i in range(LANES):
            builder.store(rows[i], row(3, i), align=4)

    return numba.void(source, numba.intp, numba.intp, target, numba.intp, numba.intp), generate


@_intrinsic
def borrowed(_: Any, arrays: Any) -> Any:
    """An array, or the arrays in a tuple, with no owner: only for a kernel's own arguments.

    Numba otherwise counts references, atomically, wherever a loop passes an array on.
    """

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, numba.types.BaseTuple):
            for i, member in enumerate(kind):
                part = disown(context, builder, member, builder.extract_value(value, i))
                value = builder.insert_value(value, part, i)
        return value

    return arrays(arrays), lambda context, builder, _, args: disown(context, builder, arrays, *args)
