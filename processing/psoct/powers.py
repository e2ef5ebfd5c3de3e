"""Intensity and Stokes vectors, pixel by pixel."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.psoct import checks
from stokesd.processing.threads import over_rows

_GRAIN = 1 << 16  # pixels


@kernel
def _intensity(parts: NDArray[np.float32], states: int, out: NDArray[np.float32]) -> None:
    if states == 1:
        for i in range(len(out)):
            out[i] = (parts[4 * i] ** 2 + parts[4 * i + 1] ** 2) + (
                parts[4 * i + 2] ** 2 + parts[4 * i + 3] ** 2
            )
    else:
        for i in range(len(out)):
            total = np.float32(0)
            for part in range(8):
                total += parts[8 * i + part] ** 2
            out[i] = total


def intensity(jones: ArrayLike, *, threads: int | None = None) -> NDArray[np.float32]:
    """The polarization-insensitive intensity (x, z): the summed power of all elements, linear."""
    field = checks.as_field(jones)
    return np.einsum("xzp,xzp->xz", *[field.view(np.float32).reshape(*field.shape[:2], -1)] * 2)


def stokes_vectors(jones: ArrayLike, *, threads: int | None = None) -> NDArray[np.float32]:
    """(4, state, x, z). Jones (1, i) has S3 > 0, the opposite of Eq. 25."""
    h, v = checks.as_field(jones).transpose(2, 3, 0, 1)
    ph, pv, cross = abs(h) ** 2, abs(v) ** 2, 2 * h.conj() * v
    return np.ascontiguousarray(np.stack([ph + pv, ph - pv, cross.real, cross.imag]))
