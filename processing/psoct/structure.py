"""What the intensity alone tells: where the sample begins, and how fast light fades in it."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.oct.smoothing import running_mean
from stokesd.processing.psoct import checks
from stokesd.processing.threads import over_rows

_GRAIN = 128  # A-lines
_NEIGHBOURS = 63  # A-lines
_ABOVE_NOISE = 10.0  # Noise alone does not reach this in a frame.
_BELOW_PEAK = 1e-3  # Side lobes and ghosts of a bright surface stay under this.
_RISE = 8  # Depths in which an echo climbs from the threshold to its full height.


@kernel
def _attenuation(
    power: NDArray[np.float32],
    floor: NDArray[np.float64],
    beyond: NDArray[np.float64],
    out: NDArray[np.float32],
) -> None:
    """Each pixel's signal over the sum of all that lies below it."""
    for x in range(len(power)):
        below, variance = beyond[x]
        for z in range(power.shape[1] - 1, -1, -1):
            signal = power[x, z] - floor[z]
            known = abs(signal) < math.inf
            measurable = known and below > 0 and below * below > 25 * variance
            out[x, z] = max(signal, 0) / below if measurable else math.nan
            if known:
                below += signal
                variance += floor[z] * floor[z]


def _beyond(power: NDArray[np.float32], floor: NDArray[np.float64]) -> NDArray[np.float64]:
    """(x, 2): the light from below the image, and its variance.

    The decay from one to the other of the two deepest eighths is taken to go on. Where they
    show light but no decay, several times as much again may follow.
    """
    lines = len(power)
    end = int(np.flatnonzero(np.isfinite(power[:: lines // 8 + 1]).any(axis=0)).max(initial=-1)) + 1
    size, beyond = end // 8, np.zeros((lines, 2))
    if not size:
        return beyond
    deepest = slice(end - 2 * size, end)
    signal = power[:, deepest] - floor[deepest]
    signal[~np.isfinite(signal)] = 0
    # Speckle hides the decay in one A-line.
    upper, lower = running_mean(signal.reshape(lines, 2, size).sum(axis=2).T, _NEIGHBOURS)
    samples = size * min(lines, _NEIGHBOURS) / 4
    lower *= lower > 3 * floor[end - size : end].sum() / math.sqrt(samples)
    ratio = lower / np.maximum(upper, np.maximum(lower, 1e-300))
    error = ratio * math.sqrt(2 / samples)
    fades = ratio + 2 * error < 1
    rest = np.where(fades, 1 - ratio, 1)
    # An A-line that ends in the dark takes no light from its neighbours.
    lower = np.clip(4 * size * signal[:, -size // 4 :].mean(axis=1), 0, lower)
    beyond[:, 0] = fades * lower * ratio / rest
    beyond[:, 1] = np.where(fades, lower * error / rest**2, 3 * lower) ** 2
    return beyond


def attenuation(
    intensity: ArrayLike, *, pixel_mm: float, noise: ArrayLike = 0.0, threads: int | None = None
) -> NDArray[np.float32]:
    """The attenuation coefficient (x, z) in 1/mm: each pixel against all the light below it.

    `intensity` is linear and corrected for roll-off, `noise` is its floor by depth, and `pixel_mm`
    is a pixel's depth in the sample. Light that still fades at the bottom is extrapolated. Light
    that leaves through a clear medium cannot be known, and makes all above it read high. The
    result is NaN where the light below a pixel is uncertain by more than a fifth.
    """
    checks.ensure_positive(pixel_mm=pixel_mm)
    power = _frozen(intensity)
    floor = checks.as_noise(noise, power.shape[1:]).copy()
    out = np.empty(power.shape, np.float32)
    beyond = _beyond(power, floor)

    def work(start: int, stop: int) -> None:
        part = out[start:stop]
        _attenuation(power[start:stop], floor, beyond[start:stop], part)
        np.log1p(part, out=part)
        part *= np.float32(0.5 / pixel_mm)

    over_rows(work, len(power), threads, grain=_GRAIN)
    return out


@kernel
def _surface(
    power: NDArray[np.float32], least: NDArray[np.float64], out: NDArray[np.float32]
) -> None:
    for x in range(len(power)):
        line = power[x]
        peak = 0.0
        for value in line:
            if peak < value < math.inf:
                peak = value
        out[x] = math.nan
        for z in range(len(line)):
            if max(least[z], _BELOW_PEAK * peak) < line[z] < math.inf:
                crest = line[z]
                for value in line[z : z + _RISE]:
                    if crest < value < math.inf:
                        crest = value
                edge = z
                while not 0.1 * crest < line[edge] < math.inf:
                    edge += 1
                out[x] = edge
                break


def surface(
    intensity: ArrayLike, noise: ArrayLike | None = None, *, threads: int | None = None
) -> NDArray[np.float32]:
    """The depth of each A-line's first echo, in pixels; NaN where it has none.

    An echo is 10 dB above `noise`, the floor of the linear `intensity` by depth, and within 30 dB
    of the A-line's peak. Without `noise`, the darkest twentieth of the image is taken to be empty.
    """
    power = _frozen(intensity)
    if noise is None:
        finite = power[np.isfinite(power)]
        # The sum of four elements' noise falls below a third of its mean that often.
        noise = 3 * max(float(np.quantile(finite, 0.05)), 0.0) if finite.size else 0.0
    least = _ABOVE_NOISE * checks.as_noise(noise, power.shape[1:])
    out = np.empty(len(power), np.float32)
    over_rows(lambda a, b: _surface(power[a:b], least, out[a:b]), len(power), threads, grain=_GRAIN)
    return out


def _frozen(intensity: ArrayLike) -> NDArray[np.float32]:
    """A read-only view, so that kernels have one signature."""
    view = checks.as_image("intensity", intensity).view()
    view.flags.writeable = False
    return view
