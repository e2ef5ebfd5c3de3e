"""Dispersion from the image of a sample: the phase that makes it sharpest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.oct.spectra import SpectralPlan, curve

_REACH_RAD = 160.0
_NEAREST_BIN = 8
_LEAST_GAIN = 1.1
"""Of the sharpest image over one that is 15 rad from it."""


@dataclass(frozen=True)
class SharpnessCalibration:
    dispersion: NDArray[np.float64]
    coefficients: tuple[float, float]
    """The quadratic and cubic phase added, in radians at the ends of the sweep."""
    gain: float
    """By how much the sum of squared intensities rose."""


def sharpen(
    fringes: NDArray[Any],
    resampling: ArrayLike | None = None,
    dispersion: ArrayLike | None = None,
    depths: int | None = None,
) -> SharpnessCalibration:
    """Improve `dispersion` on background-free `(..., n)` fringes, looking at `depths` bins."""
    from scipy.optimize import minimize

    n = fringes.shape[-1]
    start = curve("dispersion", dispersion, np.zeros(n))
    t = np.linspace(-1, 1, n)
    # Less their trends, so that the image neither moves nor gains from where the pixels fall.
    terms = np.array([t**2, t**3])
    terms[1] -= np.polyfit(t, terms[1], 1, w=np.hanning(n))[0] * t

    def sharpness(coefficients: Any) -> float:
        total = 0.0
        for half_bin in (0, np.pi / 2 * t):  # squared intensity needs twice the sampling
            phase = start + coefficients @ terms + half_bin
            plan = SpectralPlan(n, resampling=resampling, dispersion=phase)
            amplitude = np.abs(plan.a_lines(fringes)[..., _NEAREST_BIN:depths]).astype(float)
            total += ((amplitude**2) ** 2).sum() / max((amplitude**2).sum() ** 2, 1e-300)
        return total

    scan = np.array([(quadratic, 0.0) for quadratic in np.arange(-_REACH_RAD, _REACH_RAD + 1, 8)])
    coarse = max(scan, key=sharpness)
    if not (peak := sharpness(coarse)) > 0:
        raise ValueError("the image is empty")
    best = minimize(
        lambda coefficients: -sharpness(coefficients) / peak,
        coarse,
        method="Nelder-Mead",
        options={
            "initial_simplex": coarse + np.array([(0, 0), (4, 0), (0, 8)]),
            "xatol": 0.05,
            "fatol": 1e-4,
        },
    ).x
    blurred = max(sharpness(best + np.array([side, 0])) for side in (-15, 15))
    if sharpness(best) < _LEAST_GAIN * blurred:
        raise ValueError(
            "nothing in the image comes to a focus: it needs a bright surface or small bright "
            "points, and a resampling curve unless the sweep is linear"
        )
    gain = sharpness(best) / sharpness(np.zeros(2))
    return SharpnessCalibration(start + best @ terms, (float(best[0]), float(best[1])), gain)
