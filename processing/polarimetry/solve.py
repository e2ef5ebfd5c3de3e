"""Stokes images, and what follows from them, from images taken through known analyzers."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.polarimetry import kernels
from stokesd.processing.polarimetry.kernels import TILE, Floats
from stokesd.processing.polarimetry.rows import reduction
from stokesd.processing.threads import over_rows

_DERIVED = ("dop", "dolp", "aolp", "ellipticity")
_COMPILED_FOR = tuple(np.dtype(name) for name in ("uint8", "uint16", "float32", "float64"))
_PIXELS_WORTH_A_THREAD = 32 * TILE


def polarization(
    images: ArrayLike,
    rows: ArrayLike,
    products: Collection[str] = ("dolp", "aolp"),
    *,
    saturation: float | None = None,
    floor: float | None = None,
    threads: int | None = None,
) -> dict[str, Floats]:
    """`stokes` and the named `products` in one pass over `(n, ...)` images, as float32.

    `products` may hold `dop`, `dolp`, `aolp`, `ellipticity` (see those functions) and `residual`.
    The residual estimates the error of one image from the misfit of all, as a fraction of S0. It
    is NaN if there are no more images than unknowns.

    A pixel is NaN in everything if any of its values is not finite or reaches `saturation`, or if
    its S0 does not exceed `floor`.
    """
    matrix = np.asarray(_real(rows, "rows"), np.float64)
    weights = _weights(matrix.tobytes(), matrix.shape, "residual" in products)
    count, unknowns = matrix.shape
    stack = _real(images, "images")
    if stack.ndim == 0 or len(stack) != count:
        raise ValueError(
            f"{count} rows need {count} images along the first axis, not the shape {stack.shape}"
        )
    _ensure_available(set(products) - {"stokes", "residual"}, unknowns)
    if stack.dtype not in _COMPILED_FOR:
        stack = stack.astype(np.float32)
    pixels = stack[0].size
    flat = np.ascontiguousarray(stack).reshape(count, pixels)
    flat.flags.writeable = False  # One compiled signature serves arrays from sockets too.

    limits = (
        np.float32(np.inf if saturation is None else saturation),
        np.float32(-np.inf if floor is None else floor),
    )
    vectors = np.empty((unknowns, pixels), np.float32)
    maps = _maps((*_DERIVED, "residual"), products, pixels)
    derived: Any = tuple(maps[name] for name in _DERIVED)

    def work(start: int, stop: int) -> None:
        tile = np.zeros((weights.shape[1] + 1, TILE), np.float32)
        kernels.solve(flat, weights, *limits, start, stop, tile, vectors, maps["residual"], derived)

    over_rows(work, pixels, threads, grain=_PIXELS_WORTH_A_THREAD)
    shape = stack.shape[1:]
    asked = {name: maps[name].reshape(shape) for name in maps if name in products}
    return {"stokes": vectors.reshape(unknowns, *shape), **asked}


def stokes(
    images: ArrayLike,
    rows: ArrayLike,
    *,
    saturation: float | None = None,
    floor: float | None = None,
    threads: int | None = None,
) -> Floats:
    """`(4, y, x)` by least squares from `(n, y, x)` images; `(3, y, x)` for `(n, 3)` rows.

    Any other trailing shape, such as a cube's, works too. The keywords are those of `polarization`.
    """
    return polarization(images, rows, (), saturation=saturation, floor=floor, threads=threads)[
        "stokes"
    ]


def dop(stokes: ArrayLike, *, threads: int | None = None) -> Floats:
    """The degree of polarization. It is not clipped, so noise can take it above 1."""
    return _derive("dop", stokes, threads)


def dolp(stokes: ArrayLike, *, threads: int | None = None) -> Floats:
    """The degree of linear polarization."""
    return _derive("dolp", stokes, threads)


def aolp(stokes: ArrayLike, *, threads: int | None = None) -> Floats:
    """The angle of linear polarization, from 0 up to pi."""
    return _derive("aolp", stokes, threads)


def ellipticity(stokes: ArrayLike, *, threads: int | None = None) -> Floats:
    """The ellipticity angle, from -pi/4 to pi/4, with the sign of S3."""
    return _derive("ellipticity", stokes, threads)


@lru_cache(maxsize=64)
def _weights(rows: bytes, shape: tuple[int, ...], residual: bool) -> Floats:
    """Padded for the kernel. On a small image, inverting the rows takes as long as using them."""
    inverse, misfits = reduction(np.frombuffer(rows).reshape(shape))
    combinations = np.vstack([inverse, misfits]) if residual else inverse
    weights = np.zeros((len(combinations), shape[0] + -shape[0] % 4), np.float32)
    weights[:, : shape[0]] = combinations
    return weights


def _derive(name: str, stokes: ArrayLike, threads: int | None) -> Floats:
    stack = _real(stokes, "stokes")
    if stack.ndim == 0 or len(stack) not in (3, 4):
        raise ValueError(f"stokes must have 3 or 4 components first, not the shape {stack.shape}")
    _ensure_available({name}, len(stack))
    pixels = stack[0].size
    flat = np.require(stack, np.float32, ["C", "W"]).reshape(len(stack), pixels)
    maps = _maps(_DERIVED, {name}, pixels)
    over_rows(
        lambda start, stop: kernels.derive(flat, start, stop, *maps.values()),
        pixels,
        threads,
        grain=_PIXELS_WORTH_A_THREAD,
    )
    return maps[name].reshape(stack.shape[1:])


def _maps(names: tuple[str, ...], asked: Collection[str], pixels: int) -> dict[str, Floats]:
    return {name: np.empty(pixels if name in asked else 0, np.float32) for name in names}


def _real(values: ArrayLike, what: str) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float32), np.nan)
    array = np.asarray(values)
    if array.dtype.kind not in "uif":
        raise ValueError(f"{what} must hold real numbers, not {array.dtype}")
    return array


def _ensure_available(derived: set[str], components: int) -> None:
    if unknown := derived - set(_DERIVED):
        raise ValueError(
            f"there is no product {min(unknown)!r}; choose from {', '.join(_DERIVED)} and residual"
        )
    if components == 3 and (needs_s3 := derived & {"dop", "ellipticity"}):
        raise ValueError(f"{min(needs_s3)} needs S3, which linear polarizers do not measure")
