"""Cloude-Pottier decomposition over a moving window (Yamanari et al. 2016)."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.psoct import checks
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.moving import MIN_SNR_DB, MovingWindow
from stokesd.processing.psoct.results import OUTPUTS, Polarimetry, work_for
from stokesd.processing.psoct.speckle import lateral_correlation, oversampling


def cloude_pottier(
    jones: ArrayLike,
    *,
    separation: int | None,
    window: tuple[int, int] = (11, 7),
    noise: ArrayLike | None = None,
    small_sample: bool = True,
    correlation: tuple[float, float] | None = None,
    min_snr_db: float = MIN_SNR_DB,
    threshold: float | None = None,
    weighting: Literal["determinant", "norm"] = "determinant",
    order: Literal["detector", "input"] = "detector",
    noise_method: Literal["covariance", "entropy"] = "covariance",
    axis_plane: ArrayLike | None = None,
    outputs: Iterable[str] = ("entropy", "retardation", "optic_axis", "local_jones"),
    threads: int | None = None,
) -> Polarimetry:
    """Entropy, retardation and more from a Jones field (x, z, 2, 2).

    Pixels that are zero or not finite are left out of every window.

    Args:
        separation: Pixel z pairs the depth `z - separation // 2` with that plus `separation`.
            None decomposes the cumulative matrices as measured.
        window: Its size (x, z). It shrinks at the edges; an even size reaches further back.
        noise: Noise power per element, broadcastable to (z, 2, 2). When given, results are
            corrected for it, and are NaN where the window's SNR is below `min_snr_db`.
        small_sample: Correct the eigenvalues for the effective number of samples (Eq. 17).
        correlation: The field's correlation between adjacent pixels in x and in z, which lowers
            that number. `speckle_correlation` measures both. None looks for speckle that the
            A-lines of this field share, and takes depths to be independent.
        threshold: Pixels of no more than this `intensity` are left out. A window that keeps no
            more than a quarter of its pixels is NaN.
        weighting: Of local matrices: "determinant" is Eq. 31, and "norm" is Eq. 13.
        order: "detector" is E(z+) adj(E(z-)), in which sweep jitter cancels. "input" is the
            paper's adj(E(z-)) E(z+).
        noise_method: "covariance" subtracts the noise before decomposing. "entropy" is the
            paper's, which subtracts a noise entropy afterwards (sections 2.4 and 2.5).
        axis_plane: (2, 3) Stokes vectors of axes at 0 and 45 degrees, from `fit_axis_plane`.
        outputs: Which attributes of `Polarimetry` to compute.
        threads: None uses every core. Results do not depend on it.
    """
    names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
    fitted, unit = checks.within_float32(jones)
    field = checks.as_field(fitted, states=(2,))
    powers = None if noise is None else checks.as_noise(noise, field.shape[1:]) / unit / unit
    if correlation is None:
        counted = "samples" in names or (small_sample and work_for(names)["entropy"])
        correlation = lateral_correlation(field, powers) if counted else 0.0, 0.0
    return prepare_cloude_pottier(
        field.shape,
        names,
        separation=separation,
        window=window,
        noise=powers,
        small_sample=small_sample,
        correlation=correlation,
        min_snr_db=min_snr_db,
        threshold=threshold and threshold / unit / unit,
        weighting=weighting,
        order=order,
        noise_method=noise_method,
        axis_plane=axis_plane,
    )(field, threads)


def prepare_cloude_pottier(
    shape: tuple[int, ...],
    names: tuple[str, ...],
    *,
    separation: int | None,
    window: tuple[int, int],
    noise: NDArray[np.float64] | None,
    small_sample: bool,
    correlation: tuple[float, float],
    min_snr_db: float,
    threshold: float | None,
    noise_method: str,
    weighting: str = "determinant",
    order: str = "detector",
    axis_plane: ArrayLike | None = None,
) -> MovingWindow:
    """All of `cloude_pottier` that is the same for a stream of fields. `noise` is (z, 2, 2)."""
    for name in names:
        checks.ensure_one_of("an output", name, tuple(OUTPUTS))
    checks.ensure_one_of("weighting", weighting, ("determinant", "norm"))
    checks.ensure_one_of("order", order, ("detector", "input"))
    checks.ensure_one_of("noise_method", noise_method, ("covariance", "entropy"))
    local = separation is not None
    if weighting == "norm" and (noise is not None or not local):
        raise ValueError(
            "weighting='norm' is for local matrices without a noise correction, since it distorts "
            "the noise floor; use weighting='determinant'"
        )
    if noise_method == "entropy" and noise is None:
        raise ValueError("noise_method='entropy' needs noise")
    if "noise_entropies" in names and noise_method != "entropy":
        raise ValueError("the output noise_entropies needs noise_method='entropy'")
    if threshold is not None and not 0 <= threshold < math.inf:
        raise ValueError(f"threshold must be a linear intensity of 0 or more, not {threshold}")
    return MovingWindow(
        shape,
        names,
        window,
        noise,
        min_snr_db,
        separation=checks.as_separation(separation, shape[1]) if local else 0,
        input_order=order == "input" or not local,
        norm_weighting=weighting == "norm",
        threshold=float(threshold or 0),
        noise_entropy=noise_method == "entropy",
        small_sample=bool(small_sample),
        oversampling=oversampling(correlation, checks.as_window(window), local=local),
        axis_plane=_as_plane(axis_plane),
    )


def _as_plane(plane: ArrayLike | None) -> tuple[float, ...]:
    if plane is None:
        return Plan().axis_plane
    rows = np.asarray(plane, np.float64)
    if rows.shape != (2, 3) or not np.abs(rows @ rows.T - np.eye(2)).max() < 1e-3:
        raise ValueError("axis_plane must be two orthogonal unit vectors, (2, 3)")
    return tuple(rows.ravel().tolist())
