"""Numbers read off the true values: a region's statistics, and the figures used for alignment."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NOISE_BLOCK = 16
"""Depths that are averaged when looking for the noise floor."""


def statistics(values: NDArray[Any], period: float | None = None) -> dict[str, float]:
    """Of the pixels that are not masked. With a `period`, the circular mean and deviation."""
    pixels = values.ravel("K")
    pixels = pixels[np.isfinite(pixels)].astype(np.float32, copy=False)
    counts = {"pixels": pixels.size, "masked": 1 - pixels.size / values.size}
    if not pixels.size:
        return {"mean": math.nan, "deviation": math.nan, **counts}
    if period is None:
        return {"mean": float(pixels.mean()), "deviation": float(pixels.std()), **counts}
    turn = 2 * math.pi / period
    phases = pixels * np.float32(turn)
    resultant = complex(np.cos(phases).mean(dtype=float), np.sin(phases).mean(dtype=float))
    deviation = math.sqrt(-2 * math.log(min(max(abs(resultant), 1e-12), 1)))
    mean = math.atan2(resultant.imag, resultant.real) / turn % period
    return {"mean": mean, "deviation": abs(deviation) / turn, **counts}


@dataclass(frozen=True)
class Peak:
    depth_px: float
    height_db: float
    width_px: float
    """Full width at half the amplitude, or -6 dB; NaN if the peak runs off the end or is masked."""


def highest_peak(profile_db: NDArray[Any]) -> Peak | None:
    """The highest maximum with a neighbour on each side, placed between pixels by a parabola."""
    db = profile_db.astype(float).clip(-999, 999)
    crests = np.flatnonzero((db[1:-1] > db[:-2]) & (db[1:-1] >= db[2:])) + 1
    if not crests.size:
        return None
    at = int(crests[db[crests].argmax()])
    # Beside a null the logarithm plunges, and the parabola would overshoot.
    before, top, after = np.maximum(db[at - 1 : at + 2], db[at] - 20)
    offset = 0.5 * (before - after) / (before - 2 * top + after)
    height = top - 0.25 * (before - after) * offset
    amplitude = 10 ** ((db - height) / 20)
    width = _half_width(amplitude[at:]) + _half_width(amplitude[at::-1])
    return Peak(at + float(offset), float(height), width)


def _half_width(flank: NDArray[np.float64]) -> float:
    below = np.flatnonzero(~(flank >= 0.5))
    if not below.size:
        return math.nan
    last = int(below[0]) - 1
    return last + float((flank[last] - 0.5) / (flank[last] - flank[last + 1]))


def noise_floor_db(a_lines_db: NDArray[Any]) -> float:
    """The mean power at quiet depths of `(z, x)`: the lower quartile over blocks of depths."""
    power = np.exp(a_lines_db.astype(float).clip(max=999) * (math.log(10) / 10))
    blocks = max(1, len(power) // _NOISE_BLOCK)
    starts = np.arange(blocks) * len(power) // blocks
    sums, counts = (
        np.add.reduceat(each.sum(axis=1), starts) for each in (np.fmax(power, 0), power >= 0)
    )
    means = sums[counts > 0] / counts[counts > 0]
    floor = float(np.percentile(means, 25)) if means.size else 0.0
    return 10 * math.log10(floor) if floor > 0 else math.nan


def balance_db(raw: NDArray[Any]) -> float:
    """The AC power of the first channel of `(channel, x, k)` over that of the second."""
    some = raw[:2, :: max(1, raw.shape[1] // 32)]
    first, second = some.var(axis=-1, dtype=np.float32).mean(axis=-1)
    return 10 * math.log10(first / second) if first > 0 and second > 0 else math.nan
