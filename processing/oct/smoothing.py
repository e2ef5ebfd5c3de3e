"""A smooth curve through noisy points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def smooth(
    values: NDArray[Any], weights: NDArray[Any], *, degree: int, segments: int = 24
) -> NDArray[np.float64]:
    """A penalised cubic spline through evenly spaced `values` with variances `1 / weights`.

    The stiffness is the one that makes the data most likely. Where the weights vanish the curve
    goes on as a polynomial of `degree`.
    """
    n = len(values)
    knots = np.abs(np.linspace(0, segments, n)[:, None] - np.arange(-1, segments + 2))
    basis = (np.maximum(2 - knots, 0) ** 3 - 4 * np.maximum(1 - knots, 0) ** 3) / 6
    # Coordinates in which the penalty is the plain sum of squares of all but the polynomial.
    _, strengths, directions = np.linalg.svd(np.diff(np.eye(segments + 3), degree + 1, axis=0))
    bends = basis @ directions[: len(strengths)].T / strengths
    polynomial = basis @ directions[len(strengths) :].T

    root = np.sqrt(weights)[:, None]
    columns = np.column_stack([bends, np.where(weights > 0, values, 0)])
    trends = polynomial @ np.linalg.lstsq(polynomial * root, columns * root, rcond=None)[0]
    bends, rest = (columns - trends)[:, :-1], (columns - trends)[:, -1:]
    left, singular, right = np.linalg.svd(bends * root, full_matrices=False)
    scores = left.T @ (rest * root)[:, 0]
    priors = np.geomspace(1e-3, 1e16, 96)[:, None] / max(singular[0] ** 2, 1e-300)
    variances = 1 + priors * singular**2
    best = np.argmin((np.log(variances) + scores**2 / variances).sum(axis=1))
    coefficients = right.T @ (scores * priors[best] * singular / variances[best])
    curve: NDArray[np.float64] = trends[:, -1] + bends @ coefficients
    return curve


def running_mean(values: NDArray[Any], width: int) -> NDArray[Any]:
    """Along the last axis, over a window that shrinks at the ends."""
    n, half = values.shape[-1], width // 2

    def sums(line: NDArray[Any]) -> NDArray[Any]:
        return np.convolve(line, np.ones(2 * half + 1))[half : half + n]

    means: NDArray[Any] = np.apply_along_axis(sums, -1, values) / sums(np.ones(n))
    return means


def running_median(values: NDArray[Any], width: int) -> NDArray[Any]:
    """Along the last axis, reflecting at the ends."""
    half = width // 2
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(half, half)], "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * half + 1, axis=-1)
    medians: NDArray[Any] = np.median(windows, axis=-1)
    return medians


def taper(n: int, fraction: float) -> NDArray[np.float64]:
    """A window that is flat but for `fraction` of its length at each end."""
    ramp = np.minimum(np.arange(n) + 0.5, n - 0.5 - np.arange(n)) / (fraction * n)
    window: NDArray[np.float64] = np.sin(np.pi / 2 * np.minimum(ramp, 1)) ** 2
    return window


def unwrapped(signal: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The phase of `signal`, and `weights` zeroed beyond the stretch where no cycle can slip."""
    best = int(np.argmax(weights))
    weak = np.flatnonzero(weights < 4)
    start, stop = weak[weak < best].max(initial=-1) + 1, weak[weak > best].min(initial=len(signal))
    kept = np.zeros(len(signal))
    kept[start:stop] = weights[start:stop]
    return np.unwrap(np.angle(signal)), kept
