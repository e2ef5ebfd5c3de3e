"""From angles on the Poincare sphere to the sample's own quantities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.psoct import checks


def birefringence(
    retardation: ArrayLike,
    *,
    separation: int,
    pixel_um: float,
    wavelength_nm: float,
    refractive_index: float = 1.38,
) -> NDArray[np.float32]:
    """The difference of refractive indices, from double-pass local retardation.

    `pixel_um` is a pixel's depth in air.
    """
    checks.ensure_positive(
        separation=separation,
        pixel_um=pixel_um,
        wavelength_nm=wavelength_nm,
        refractive_index=refractive_index,
    )
    thickness_nm = separation * 1000 * pixel_um / refractive_index
    return np.asarray(retardation, np.float32) * np.float32(
        wavelength_nm / (4 * np.pi * thickness_nm)
    )


@dataclass(frozen=True)
class AxisPlane:
    """The great circle on which linear axes lie, once the fibres have tilted it."""

    plane: NDArray[np.float64]
    """(2, 3): where axes at 0 and at 45 degrees lie. `cloude_pottier` takes it as `axis_plane`."""
    error_deg: float
    """The largest miss of the measured axes, as an angle of the waveplate."""


def fit_axis_plane(axis_vectors: ArrayLike, angles_deg: ArrayLike) -> AxisPlane:
    """Fit the plane to the `axis_vector` (n, 3) of a waveplate whose fast axis was at n angles."""
    vectors, angles = np.asarray(axis_vectors, float), np.radians(np.asarray(angles_deg, float))
    if angles.ndim != 1 or vectors.shape != (len(angles), 3):
        raise ValueError(
            f"n angles need axis vectors (n, 3), not {vectors.shape} for {angles.shape}"
        )
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(angles).all() and np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("an axis could not be measured: is the waveplate in the beam?")
    circle = np.stack([np.cos(2 * angles), np.sin(2 * angles)])
    if np.linalg.eigvalsh(circle @ circle.T)[0] < 0.1:
        raise ValueError("these angles do not fix a plane: include two about 45 degrees apart")
    left, _, right = np.linalg.svd(circle @ (vectors / lengths), full_matrices=False)
    plane = left @ right
    cosines = np.sum(circle.T @ plane * vectors / lengths, axis=1)
    return AxisPlane(plane, float(np.degrees(np.arccos(min(cosines.min(), 1))) / 2))
