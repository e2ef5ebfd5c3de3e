"""How far speckle reaches, and what that means for a window and a separation."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.psoct import checks

_RUN = 16
"""A-lines. Half a run apart, they are taken to share no speckle."""
_RUNS = 20
"""Along each axis."""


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


@kernel
def _contrasts(field: NDArray[np.complex64], floor: NDArray[np.float64]) -> NDArray[np.float64]:
    """For runs of A-lines at one depth that have signal: their power, and two contrasts.

    Each is the mean of |p - q| / (p + q) in the brightest element: for adjacent A-lines, and for
    those half a run apart.
    """
    lines, depths, elements = field.shape
    step_x = max(_RUN, lines // _RUNS)
    step_z = max(1, depths * (lines // step_x) // _RUNS**2)
    found = np.empty((3, (lines // step_x + 1) * (depths // step_z + 1)))
    powers, count = np.empty((elements, _RUN)), 0
    for x in range(0, lines - _RUN + 1, step_x):
        for z in range(step_z // 2, depths, step_z):
            brightest, most, total = 0, 0.0, 0.0
            for element in range(elements):
                own = 0.0
                for i in range(_RUN):
                    value = np.complex128(field[x + i, z, element])
                    powers[element, i] = value.real * value.real + value.imag * value.imag
                    own += powers[element, i]
                total += own
                if own > most:
                    brightest, most = element, own
            found[0, count] = total
            for row, lag in (1, 1), (2, _RUN // 2):
                contrast = 0.0
                for i in range(_RUN - lag):
                    p, q = powers[brightest, i], powers[brightest, i + lag]
                    contrast += abs(p - q) / (p + q)
                found[row, count] = contrast / (_RUN - lag)
            if 2 * _RUN * floor[z] < total < math.inf and found[1, count] + found[2, count] <= 2:
                count += 1
    return found[:, :count]


def lateral_correlation(field: NDArray[np.complex64], noise: NDArray[np.float64] | None) -> float:
    """Of adjacent A-lines' speckle, from a few pixels; exactly 0 unless it is beyond doubt.

    Speckle with a correlation c has the contrast s / (1 + s), where s^2 = 1 - c^2. Structure only
    adds contrast. A plate has less, but no less in adjacent A-lines than in distant ones.
    """
    if len(field) < _RUN or not field.size:
        return 0.0
    flat = field.reshape(*field.shape[:2], -1)
    flat.flags.writeable = False
    runs = _contrasts(flat, np.zeros(field.shape[1]) if noise is None else noise.sum(axis=(1, 2)))
    if noise is None:  # The dimmer half may be noise.
        runs = runs[:, runs[0].argsort()[runs.shape[1] // 2 :]]
    if not runs.size:
        return 0.0
    near, far = runs[1].mean(), min(runs[2].mean(), 0.5)
    if near > far - 0.6 / math.sqrt(runs.shape[1]):
        return 0.0
    return math.sqrt(min(1 - (near / (1 - near) * (1 - far) / far) ** 2, 0.96))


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
