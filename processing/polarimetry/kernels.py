"""Per-pixel polarimetry, on tiles of flattened images that stay in the first-level cache."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel

Floats = NDArray[np.float32]
TILE = 1024
_ZERO, _HALF, _NAN, _PI = np.float32(0), np.float32(0.5), np.float32(np.nan), np.float32(np.pi)
_LOWEST = np.float32(-np.inf)
# Abramowitz and Stegun 4.4.49: arctan(t) / t in powers of t^2, to 2e-8 for t up to 1.
_ARCTAN = tuple(
    np.float32(c)
    for c in (
        *(0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393),
        *(-0.1420889944, 0.1999355085, -0.3333314528, 1.0),
    )
)


@inline
def _angle(y: Any, x: Any) -> Any:
    """arctan2(|y|, x), without the library call that would stop the loop from vectorizing."""
    ax, ay = abs(x), abs(y)
    steep = ay > ax
    low, high = (ax, ay) if steep else (ay, ax)
    t = low / high if high != 0 else low
    series = _ZERO
    for index in range(len(_ARCTAN)):
        series = series * (t * t) + _ARCTAN[index]
    angle = _HALF * _PI - t * series if steep else t * series
    return _PI - angle if x < 0 else angle


@inline
def _aolp(s1: Any, s2: Any) -> Any:
    half = _HALF * _angle(s2, s1)
    angle = _PI - half if s2 < 0 else half
    return _ZERO if angle >= _PI else angle


@inline
def _length(s0: Any, s1: Any, s2: Any, s3: Any) -> Any:
    """Relative to S0. Dividing first keeps the squares within float32, whatever the unit."""
    a, b, c = s1 / s0, s2 / s0, s3 / s0
    return math.sqrt(a * a + b * b + c * c)


@inline
def _ellipticity(s0: Any, s1: Any, s2: Any, s3: Any) -> Any:
    half = _HALF * _angle(s3 / s0, _length(s0, s1, s2, _ZERO))
    return -half if s3 < 0 else half


@kernel
def derive(
    stokes: Floats, start: int, stop: int, dop: Floats, dolp: Floats, aolp: Floats, chi: Floats
) -> None:
    """Fill those of the outputs that are not empty. Without light (S0 <= 0) they are NaN."""
    s0, s1, s2 = stokes[0, start:stop], stokes[1, start:stop], stokes[2, start:stop]
    s3 = stokes[-1, start:stop]
    out = dop[start:stop]
    for i in range(out.size):
        value = _length(s0[i], s1[i], s2[i], s3[i])
        out[i] = value if s0[i] > 0 else _NAN
    out = dolp[start:stop]
    for i in range(out.size):
        value = _length(s0[i], s1[i], s2[i], _ZERO)
        out[i] = value if s0[i] > 0 else _NAN
    out = aolp[start:stop]
    for i in range(out.size):
        value = _aolp(s1[i], s2[i])
        out[i] = value if s0[i] > 0 else _NAN
    out = chi[start:stop]
    for i in range(out.size):
        value = _ellipticity(s0[i], s1[i], s2[i], s3[i])
        out[i] = value if s0[i] > 0 else _NAN


@kernel
def _combine(weights: Floats, tile: Floats, out: Floats) -> None:
    """`out = weights @ tile`, four images to a pass; both are padded with zeros to suit."""
    for first in range(0, weights.size, 4):
        a, b, c, d = tile[first], tile[first + 1], tile[first + 2], tile[first + 3]
        wa, wb, wc, wd = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
        for i in range(out.size):
            before = out[i] if first else _ZERO
            out[i] = before + wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@kernel
def _solve_tile(
    tile: Floats,
    weights: Floats,
    floor: np.float32,
    start: int,
    stop: int,
    stokes: Floats,
    residual: Floats,
) -> None:
    """`weights` holds the inverse and, below it, the combinations that should come to zero."""
    unknowns = stokes.shape[0]
    for k in range(unknowns):
        _combine(weights[k], tile, stokes[k, start:stop])
    s0 = stokes[0, start:stop]
    if floor > -np.inf:
        for k in range(unknowns - 1, -1, -1):
            out = stokes[k, start:stop]
            for i in range(out.size):
                out[i] = out[i] if s0[i] > floor else _NAN
    out = residual[start:stop]
    misfit = tile[-1, : out.size]
    for i in range(out.size):
        out[i] = 0
    for k in range(unknowns, weights.shape[0]):
        _combine(weights[k], tile, misfit)
        for i in range(out.size):
            out[i] += (misfit[i] / s0[i]) ** 2
    spare = np.float32(weights.shape[0] - unknowns)
    for i in range(out.size):
        out[i] = math.sqrt(out[i] / spare) if s0[i] > 0 else _NAN


@kernel
def solve(
    images: NDArray[Any],
    weights: Floats,
    saturation: np.float32,
    floor: np.float32,
    start: int,
    stop: int,
    tile: Floats,
    stokes: Floats,
    residual: Floats,
    derived: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Everything asked of pixels `start:stop`, reading each once. `tile` is zeroed scratch."""
    dop, dolp, aolp, chi = derived
    for first in range(start, stop, TILE):
        last = min(first + TILE, stop)
        for n in range(images.shape[0]):
            source, target = images[n, first:last], tile[n]
            for i in range(source.size):
                value = np.float32(source[i])
                target[i] = value if (value < saturation) & (value > _LOWEST) else _NAN
        _solve_tile(tile, weights, floor, first, last, stokes, residual)
        derive(stokes, first, last, dop, dolp, aolp, chi)
