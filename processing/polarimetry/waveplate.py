"""The waveplate's zero, retardance and fast axis, from light of known polarization."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stokesd.processing.polarimetry.rows import reduction

_MAX_MISFIT = 0.02
_RETARDANCE_DEG = (30, 150)


@dataclass(frozen=True)
class Waveplate:
    """One band's plate. Its fast axis lies at the rotator's angle plus `zero_deg`."""

    zero_deg: float
    retardance_deg: float
    misfit: float
    """The RMS of what the fit leaves, as a fraction of the mean signal."""


def fit_waveplate(
    signal: ArrayLike, rotator_deg: ArrayLike, polarizer_deg: float, near_deg: float = 0.0
) -> Waveplate:
    """Fit the signal of light that is polarized along the instrument's own polarizer.

    It is `S0 / 4 * (3 + cos d + (1 - cos d) * cos 4(angle + zero - polarizer))` for the retardance
    `d`. That repeats every 90 degrees, so it cannot tell the fast axis from the slow one: the zero
    returned is the one within 45 degrees of `near_deg`.
    """
    values = np.asarray(signal, dtype=float)
    phase = 4 * np.radians(np.asarray(rotator_deg, dtype=float) - polarizer_deg)
    design = np.column_stack([np.ones_like(phase), np.cos(phase), np.sin(phase)])
    if len(values) < 5 or np.linalg.cond(design) > 10:
        raise ValueError("the waveplate needs five or more angles, spread over 90 degrees")
    if not values.mean() > 0:
        raise ValueError("there is no light, or all of it saturates the camera")
    mean, cosine, sine = solution = np.linalg.lstsq(design, values)[0]
    misfit = float(np.sqrt(np.mean((design @ solution - values) ** 2)) / mean)
    swing = np.hypot(cosine, sine)
    retardance = float(np.degrees(np.arccos(max((mean - 3 * swing) / (mean + swing), -1))))
    if misfit > _MAX_MISFIT or not _RETARDANCE_DEG[0] <= retardance <= _RETARDANCE_DEG[1]:
        raise ValueError(
            f"the signal is not that of linearly polarized light through a quarter-wave plate "
            f"(retardance {retardance:.0f} degrees, misfit {misfit:.1%}). Check that the "
            "reference polarizer fills the view and is parallel to the filter's axis"
        )
    zero = float(np.degrees(np.arctan2(-sine, cosine))) / 4
    return Waveplate((zero - near_deg + 45) % 90 - 45 + near_deg, retardance, misfit)


def circularity(signal: ArrayLike, rows: ArrayLike) -> float:
    """S3 / S0 of a circular reference. It has the wrong sign if the plate's axes are swapped."""
    inverse, _ = reduction(rows)
    s0, _, _, s3 = inverse @ np.asarray(signal, dtype=float)
    if not s0 > 0 or abs(s3) < 0.5 * s0:
        raise ValueError(
            "the light is not circularly polarized. Check that the reference is in view"
        )
    return float(s3 / s0)
