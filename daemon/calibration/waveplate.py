"""The optic axis of a waveplate, from the light that its two faces return."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing import psoct

_LEAST_SNR = 30.0
_PEAK_PX = 8
_RETARDATION_RAD = 0.25, 2.85
"""Near 0 the axis is undefined, and near pi fast and slow change places."""


def waveplate_axis(field: NDArray[Any], noise: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """The axis on the Poincare sphere, and the retardation."""
    snr = psoct.intensity(field).mean(axis=0) / noise.sum(axis=(1, 2))
    faces, rest = [], snr.copy()
    for _ in range(2):
        faces.append(int(np.argmax(rest)))
        rest[max(0, faces[-1] - _PEAK_PX) : faces[-1] + _PEAK_PX] = 0
    if snr[faces[1]] < max(_LEAST_SNR, 4 * rest.max()):
        raise ValueError("no waveplate shows: its two faces must be the brightest things in view")
    result = psoct.cloude_pottier(
        field[:, sorted(faces)],
        separation=1,
        window=(len(field) | 1, 1),
        outputs=("retardation", "axis_vector"),
    )
    retardation = float(result["retardation"][len(field) // 2, 0])
    if not _RETARDATION_RAD[0] < retardation < _RETARDATION_RAD[1]:
        raise ValueError(
            f"the plate retards by {retardation:.2f} rad there and back, which fixes no axis; "
            "use one of 0.3 to 2.8 rad (a quarter-wave plate for this wavelength has pi)"
        )
    return result["axis_vector"][:, len(field) // 2, 0], retardation
