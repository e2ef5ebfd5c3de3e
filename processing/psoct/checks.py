"""Checking what callers pass, and bringing it to the form that kernels take."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_WINDOW = 4096


def as_field(jones: ArrayLike, *, states: tuple[int, ...] = (1, 2)) -> NDArray[np.complex64]:
    """A C-ordered complex64 field (x, z, 2, states). One that is so already is not copied."""
    array = np.asarray(jones)
    if array.ndim != 4 or array.shape[2] != 2 or array.shape[3] not in (1, 2):
        raise ValueError(f"a Jones field has the shape (x, z, 2, 2), not {array.shape}")
    if array.shape[3] not in states:
        raise ValueError(
            f"this needs a field of {states[0]} input state(s), (x, z, 2, {states[0]}), "
            f"not {array.shape}"
        )
    if array.dtype.kind not in "cfiu":
        raise ValueError(f"a Jones field holds complex numbers, not {array.dtype}")
    with np.errstate(over="ignore"):
        field = np.require(array, np.complex64, ["C", "A", "E"])
    if isinstance(jones, np.ma.MaskedArray):
        field = np.where(np.ma.getmaskarray(jones), np.complex64(np.nan), field)
    return field


def with_two_states(field: NDArray[np.complex64]) -> NDArray[np.complex64]:
    """A field of one input state gains a dark second one, since kernels take whole matrices."""
    if field.shape[3] == 2:
        return field
    both = np.zeros((*field.shape[:3], 2), np.complex64)
    both.reshape(-1)[::2] = field.reshape(-1)
    return both


def as_image(name: str, image: ArrayLike) -> NDArray[np.float32]:
    array = np.asarray(image)
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise ValueError(f"{name} must be a real image (x, z), not {array.dtype} {array.shape}")
    return np.require(array, np.float32, ["C", "A", "E"])


def within_float32(jones: ArrayLike) -> tuple[ArrayLike, float]:
    """A double-precision field divided by a power of two that makes it fit, and that divisor."""
    array = np.asanyarray(jones)
    if array.dtype.kind not in "cf" or array.real.itemsize <= 4:
        return array, 1.0
    size = np.abs(np.asarray(array))
    peak = float(size.max(where=np.isfinite(size), initial=0))
    unit = math.ldexp(1.0, max(math.frexp(peak)[1] - 32, -1000))
    with np.errstate(invalid="ignore"):
        return array * (1 / unit), unit


def as_noise(noise: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Noise powers of the given shape."""
    array = np.asarray(noise)
    if array.dtype.kind not in "fiu" or not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError("noise must hold powers: real, finite and not negative")
    try:
        return np.broadcast_to(array.astype(np.float64), shape)
    except ValueError:
        raise ValueError(f"noise of shape {array.shape} does not broadcast to {shape}") from None


def as_count(name: str, value: Any, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be a whole number of pixels, not {value!r}") from None
    if not 1 <= count <= most:
        raise ValueError(f"{name} must be from 1 to {most} pixels, not {count}")
    return count


def as_window(window: Any) -> tuple[int, int]:
    try:
        x, z = window
    except (TypeError, ValueError):
        raise ValueError(f"window must be two sizes, (x, z), not {window!r}") from None
    return as_count("window", x, MAX_WINDOW), as_count("window", z, MAX_WINDOW)


def as_separation(separation: Any, depths: int) -> int:
    if depths < 2:
        raise ValueError(f"a separation needs at least 2 depths, and the field has {depths}")
    return as_count("separation", separation, depths - 1)


def ensure_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}")


def ensure_one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; not {value!r}")
