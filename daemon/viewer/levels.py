"""From true values to the one byte a pixel that the page colours."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

MASKED, SATURATED = 0, 255
LEVELS = 254
"""Values take the bytes between those two."""

Limits = tuple[float, float]

_SAMPLES = 8192
_STEADY = 0.08
"""Automatic limits stay put until they are off by this much of their span."""


def quantise(values: NDArray[Any], limits: Limits, full_scale: float | None = None) -> bytes:
    """Row by row, whatever the order of `values` in memory."""
    low, high = limits
    with np.errstate(all="ignore"):
        scaled = np.subtract(values, low, dtype=np.float32)
        scaled *= np.float32((LEVELS - 1) / (high - low))
        scaled += np.float32(1.5)
        scaled.clip(1, LEVELS, out=scaled)
        levels: NDArray[np.uint8] = np.fmax(scaled, MASKED, out=scaled).astype(np.uint8)
    if full_scale is not None:
        levels[values >= full_scale] = SATURATED
    return levels.tobytes()


def automatic_limits(
    values: NDArray[Any], percentiles: tuple[float | None, float], before: Limits | None
) -> Limits:
    """Round numbers near two percentiles; or `before` if it still fits, so as not to flicker.

    With no lower percentile, they start at zero.
    """
    step = int(math.sqrt(values.size / _SAMPLES)) | 1  # Odd, to meet every pixel of a mosaic.
    sample = values[::step, ::step]
    sample = np.sort(sample[np.isfinite(sample)])  # Far faster than `np.percentile`.
    if not sample.size:
        return before or (0.0, 1.0)
    lower, upper = percentiles
    low, high = (float(sample[round(p / 100 * (sample.size - 1))]) for p in (lower or 0, upper))
    if lower is None and high > 0:
        low = 0.0
    if high - low <= 1e-6 * abs(high):
        low, high = low - 0.5 * (abs(low) or 1), high + 0.5 * (abs(high) or 1)
    if before and max(abs(low - before[0]), abs(high - before[1])) < _STEADY * (high - low):
        return before
    digits = -math.floor(math.log10((high - low) / 20))
    return round(low, digits), round(high, digits)
