"""Interpolation at fixed positions, as a table of weights."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Interpolation = Literal["linear", "cubic", "sinc"]

_TAPS = {"linear": 2, "cubic": 4, "sinc": 6}
_BAND = -0.02, 0.5
"""In cycles a sample: the frequencies that make an A-line."""


def interpolation_table(
    positions: NDArray[np.float64], interpolation: Interpolation
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """`first` and `weights`, such that the value at position i is `weights[i] @ y[first[i]:]`.

    Positions beyond the record take the value at its end, as `numpy.interp` does. "cubic" is the
    polynomial through the four nearest samples; "sinc" is the least-squares filter for positive
    frequencies. Its weights are complex: real ones cannot tell a fringe near the Nyquist limit
    from its image, and make ghosts there however many they are.
    """
    if interpolation not in _TAPS:
        raise ValueError(f"interpolation must be one of {', '.join(_TAPS)}, not {interpolation!r}")
    n = len(positions)
    taps = min(_TAPS[interpolation], n - n % 2)
    positions = np.clip(positions, 0, n - 1)
    first = np.clip(positions.astype(np.int64) - (taps // 2 - 1), 0, n - taps)
    offsets = (positions - first)[:, None] - np.arange(taps)
    if interpolation == "sinc":
        width, middle = _BAND[1] - _BAND[0], sum(_BAND) / 2
        overlaps = np.sinc(width * np.subtract.outer(np.arange(taps), np.arange(taps)))
        envelope = np.sinc(width * offsets) @ np.linalg.inv(overlaps)
        return first, envelope * np.exp(2j * np.pi * middle * offsets)
    weights = np.ones((n, taps))
    for tap in range(taps):
        for other in set(range(taps)) - {tap}:
            weights[:, tap] *= offsets[:, other] / (tap - other)
    return first, weights
