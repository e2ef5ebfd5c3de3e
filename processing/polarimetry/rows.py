"""Measurement matrices: what each exposure sees of the Stokes vector."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_CONDITION = 1e4
"""Beyond this, float32 rounding alone moves a normalised Stokes value by about 0.001."""


def analyzer_rows(
    waveplate_deg: ArrayLike, polarizer_deg: ArrayLike, retardance_deg: ArrayLike = 90
) -> NDArray[np.float64]:
    """The `(n, 4)` measurement matrix of a waveplate followed by a polarizer.

    Each row is the first of the paper's Eq. 5, for any retardance. `waveplate_deg` is the angle
    of the fast axis. The arguments broadcast against each other.
    """
    theta, alpha, delta = _radians(waveplate_deg, polarizer_deg, retardance_deg)
    along = np.cos(2 * (alpha - theta))
    across = np.sin(2 * (alpha - theta))
    c, s = np.cos(2 * theta), np.sin(2 * theta)
    retarded = across * np.cos(delta)
    columns = [np.ones_like(c), along * c - retarded * s, along * s + retarded * c]
    return np.stack([*columns, across * np.sin(delta)], axis=-1, dtype=np.float64) / 2


def polarizer_rows(polarizer_deg: ArrayLike) -> NDArray[np.float64]:
    """The `(n, 3)` measurement matrix of a linear polarizer alone, which cannot see S3."""
    (alpha,) = _radians(polarizer_deg)
    columns = [np.ones_like(alpha), np.cos(2 * alpha), np.sin(2 * alpha)]
    return np.stack(columns, axis=-1, dtype=np.float64) / 2


def reduction(rows: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The least-squares inverse of `rows`, and an orthonormal basis of what they cannot explain.

    Raises ValueError if the rows do not determine the Stokes vector.
    """
    matrix = np.asarray(rows, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[1] not in (3, 4):
        raise ValueError(f"rows must have the shape (n, 4) or (n, 3), not {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError("rows must be finite")
    count, unknowns = matrix.shape
    if count < unknowns:
        raise ValueError(f"{count} measurements cannot determine {unknowns} Stokes parameters")
    left, values, right = np.linalg.svd(matrix)
    if values[-1] * MAX_CONDITION <= values[0]:
        blind = " and ".join(f"S{i}" for i in np.flatnonzero(np.abs(right[-1]) > 0.3))
        raise ValueError(
            f"these angles cannot determine the Stokes vector: the rows are singular in {blind}. "
            "Choose other angles. Linear polarizers alone give only S0 to S2"
        )
    return (right.T / values) @ left[:, :unknowns].T, left[:, unknowns:].T


def _radians(*angles_deg: ArrayLike) -> list[NDArray[np.float64]]:
    angles = [np.atleast_1d(np.asarray(angle, dtype=np.float64)) for angle in angles_deg]
    if any(angle.ndim > 1 or not np.isfinite(angle).all() for angle in angles):
        raise ValueError("angles must be finite numbers, or flat lists of them")
    if len({angle.size for angle in angles} - {1}) > 1:
        raise ValueError(f"lists of angles differ in length: {[angle.size for angle in angles]}")
    return list(np.broadcast_arrays(*(np.radians(angle) for angle in angles)))
