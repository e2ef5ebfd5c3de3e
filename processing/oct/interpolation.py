"""Interpolation at fixed positions, as a table of weights."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Interpolation = Literal["linear", "cubic", "sinc"]

_TAPS = {"linear": 2, "cubic": 4, "sinc": 24}
_KAISER_BETA = 4.5


def interpolation_table(
    positions: NDArray[np.float64], interpolation: Interpolation
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """`first` and `weights`, such that the value at position i is `weights[i] @ y[first[i]:]`.

    Positions beyond the record take the value at its end, as `numpy.interp` does. "cubic" is the
    polynomial through the four nearest samples; "sinc" is a Kaiser-windowed sinc, for fringes
    near the Nyquist limit.
    """
    if interpolation not in _TAPS:
        raise ValueError(f"interpolation must be one of {', '.join(_TAPS)}, not {interpolation!r}")
    n = len(positions)
    taps = min(_TAPS[interpolation], n - n % 2)
    positions = np.clip(positions, 0, n - 1)
    first = np.clip(positions.astype(np.int64) - (taps // 2 - 1), 0, n - taps)
    offsets = (positions - first)[:, None] - np.arange(taps)
    if interpolation == "sinc":
        taper = np.sqrt(np.maximum(0, 1 - (2 * offsets / _TAPS["sinc"]) ** 2))
        weights = np.sinc(offsets) * np.i0(_KAISER_BETA * taper) * (taper > 0)
        return first, weights / weights.sum(axis=1, keepdims=True)
    weights = np.ones((n, taps))
    for tap in range(taps):
        for other in set(range(taps)) - {tap}:
            weights[:, tap] *= offsets[:, other] / (tap - other)
    return first, weights
