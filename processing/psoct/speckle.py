"""How far speckle reaches, and what that means for a window and a separation."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from stokesd.processing.psoct import checks


def speckle_correlation(jones: ArrayLike, noise: ArrayLike | None = None) -> tuple[float, float]:
    """The field's correlation between adjacent pixels in x and in z, from a scattering sample.

    With `noise` (broadcastable to (z, 2, states)), only pixels 10 dB above it count. A phase
    between A-lines, as motion and jitter cause, has no effect.
    """
    field = checks.as_field(jones).astype(np.complex128)
    field[~np.isfinite(field)] = 0
    from scipy.ndimage import uniform_filter

    power = np.abs(field) ** 2
    envelope = uniform_filter(power.sum(axis=(2, 3)), (31, 9), mode="reflect")
    floor = 0 if noise is None else checks.as_noise(noise, field.shape[1:]).sum(axis=(1, 2))
    bright = envelope > np.maximum(10 * floor, 1e-12 * envelope.max(initial=0))
    if min(field.shape[:2]) < 2 or bright.sum() < 500:
        raise ValueError("too few pixels have signal to measure speckle: image a scattering sample")
    field *= (bright / np.sqrt(np.where(bright, envelope, 1)))[:, :, None, None]

    def adjacent(a: np.ndarray, b: np.ndarray) -> float:
        both = (a != 0) & (b != 0)
        cross, first, second = (
            (p * q.conj() * both).sum(axis=(1, 2)) for p, q in ((a, b), (a, a), (b, b))
        )
        return float(min(np.abs(cross).sum() / np.sqrt(first.real * second.real).sum(), 0.99))

    return adjacent(field[1:], field[:-1]), adjacent(field[:, 1:], field[:, :-1])


def independent_separation(correlation_z: float) -> int:
    """The least separation at which two depths' fields correlate by no more than 0.03."""
    _ensure_correlation(correlation_z)
    if correlation_z <= 0.03:
        return 1
    return math.ceil(math.sqrt(math.log(0.03) / math.log(correlation_z)))


def oversampling(
    correlation: tuple[float, float], window: tuple[int, int], *, local: bool
) -> float:
    """How many of a window's pixels make one independent sample."""
    if np.shape(correlation) != (2,):
        raise ValueError(f"correlation must be two values, (x, z), not {correlation!r}")
    return _oversampling(float(correlation[0]), float(correlation[1]), window, local)


@lru_cache
def _oversampling(along_x: float, along_z: float, window: tuple[int, int], local: bool) -> float:
    def pixels(exponent: int) -> float:
        total = 1.0
        for adjacent, size in zip((along_x, along_z), window, strict=True):
            _ensure_correlation(adjacent)
            lag = np.arange(1, size)
            total *= 1 + 2 * float(np.sum((1 - lag / size) * adjacent ** (exponent * lag**2)))
        return total

    return (pixels(2) + pixels(4)) / 2 if local else pixels(2)


def _ensure_correlation(value: float) -> None:
    if not 0 <= value < 1:
        raise ValueError(f"a correlation must be at least 0 and below 1, not {value}")
