"""The Numba type behind `lanes`, and its operators. Part of stokesd.processing.jit's cache key."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

WIDTH = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
"""Lanes that fill more than one register run out of registers."""

_FLAGS = ("contract",)  # Fused multiply-add, but no reordering: sums keep their order.
INDEX = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        self.is_complex = isinstance(scalar, types.Complex)
        self.part = scalar.underlying_float if self.is_complex else scalar
        super().__init__(f"Lanes({scalar})")


def compiled(definition: Callable[..., Any]) -> Any:
    """Numba's `intrinsic`, as a decorator that has a type."""
    return intrinsic(definition)


def vector_of(part: Any) -> Any:
    element = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
    return ir.VectorType(element.get(part, ir.IntType(1)), WIDTH)


@register_model(LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        vector = vector_of(lanes.part)
        super().__init__(manager, lanes, ir.ArrayType(vector, 2) if lanes.is_complex else vector)


REAL, _MASK = LanesType(types.float32), LanesType(types.boolean)


def lanes_of(part: Any, is_complex: bool) -> LanesType:
    complex_of = {types.float32: types.complex64, types.float64: types.complex128}
    return LanesType(complex_of[part] if is_complex else part)


def common_type(*operands: Any) -> LanesType | None:
    """The type of a result, or None where there are no lanes, or lanes of mixed precision."""
    lanes = [operand for operand in operands if isinstance(operand, LanesType)]
    if len({each.part for each in lanes}) != 1:
        return None
    return lanes_of(lanes[0].part, any(each.is_complex for each in lanes))


def parts_of(context: Any, builder: Any, kind: Any, value: Any, part: Any) -> list[Any]:
    """The real vector of `value`, then the imaginary one if it has one."""
    if not isinstance(kind, LanesType):
        scalar = context.cast(builder, value, kind, part)
        first = builder.insert_element(vector_of(part)(None), scalar, INDEX(0))
        return [builder.shuffle_vector(first, first, ir.VectorType(INDEX, WIDTH)(None))]
    return list(cgutils.unpack_tuple(builder, value, 2)) if kind.is_complex else [value]


def joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def _operation(name: Any, rule: Callable[..., list[Any]], result: Any = None) -> None:
    """Define a binary operator on lanes and numbers by a rule on their parts."""

    @type_callable(name)  # type: ignore[untyped-decorator]
    def _(_: Any) -> Any:
        return lambda a, b: common_type(a, b) and (result or common_type(a, b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = next(kind.part for kind in signature.args if isinstance(kind, LanesType))
        operands = zip(signature.args, values, strict=True)
        return joined(
            builder, rule(builder, *(parts_of(context, builder, *o, part) for o in operands))
        )

    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(name, *kinds)(lower)


def add(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    both = [builder.fadd(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=False)]
    return both + a[len(b) :] + b[len(a) :]


def negated(builder: Any, a: list[Any]) -> list[Any]:
    return [builder.fneg(x, flags=_FLAGS) for x in a]


def multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    terms = [builder.fmul(x, y, flags=_FLAGS) for x in a for y in b]
    if len(terms) < 4:
        return terms
    return add(builder, terms[:2], [*negated(builder, terms[3:]), terms[2]])


def _divide(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    (real,) = b
    return [builder.fdiv(x, real, flags=_FLAGS) for x in a]


_operation(operator.add, add)
_operation(operator.sub, lambda builder, a, b: add(builder, a, negated(builder, b)))
_operation(operator.mul, multiply)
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
