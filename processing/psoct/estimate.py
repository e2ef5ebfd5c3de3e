"""Cloude-Pottier decomposition over a moving window (Yamanari et al. 2016)."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.psoct import checks
from stokesd.processing.psoct.kernel import moving_window, noise_planes, scratch_for
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.results import OUTPUTS, Polarimetry, allocate, work_for
from stokesd.processing.psoct.speckle import lateral_correlation, oversampling
from stokesd.processing.threads import over_rows

MIN_SNR_DB = 3.0

_IDENTITY = np.eye(2, dtype=np.complex64)[None]
_PIXELS_PER_THREAD = 8192  # Fewer are done sooner than another thread wakes.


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
    fitted, unit = checks.within_float32(jones)
    field = checks.as_field(fitted, states=(2,))
    powers = None if noise is None else checks.as_noise(noise, field.shape[1:]) / unit / unit
    if correlation is None:
        counted = "samples" in names or (small_sample and work_for(names)["entropy"])
        correlation = lateral_correlation(field, powers) if counted else 0.0, 0.0
    return Polarimetry(
        over_window(
            field,
            names,
            window,
            powers,
            min_snr_db,
            threads,
            separation=checks.as_separation(separation, field.shape[1]) if local else 0,
            input_order=order == "input" or not local,
            norm_weighting=weighting == "norm",
            threshold=float(threshold or 0) / unit / unit,
            noise_entropy=noise_method == "entropy",
            small_sample=bool(small_sample),
            oversampling=oversampling(correlation, checks.as_window(window), local=local),
            axis_plane=_as_plane(axis_plane),
        )
    )


def over_window(
    field: NDArray[np.complex64],
    names: tuple[str, ...],
    window: tuple[int, int],
    noise: NDArray[np.float64] | None,
    min_snr_db: float,
    threads: int | None,
    reference: NDArray[np.complex64] = _IDENTITY,
    **settings: Any,
) -> dict[str, NDArray[Any]]:
    """Run the kernel on a checked field (x, z, 2, 2). `settings` are fields of `Plan`."""
    if not min_snr_db < 200:
        raise ValueError(f"min_snr_db must be a number below 200, not {min_snr_db}")
    lines, depths = field.shape[:2]
    window_x, window_z = checks.as_window(window)
    plan = Plan(**work_for(names), **settings)
    snr = 10 ** (min_snr_db / 10)
    plan = plan._replace(
        window_x=min(window_x, 2 * lines + 1),
        window_z=min(window_z, 2 * depths + 1),
        noise_unit=0.0 if noise is None else float(noise.max(initial=0)),
        subtract_noise=not plan.noise_entropy,
        states=plan.states or plan.noise_entropy,
        groups=3 if plan.noise_entropy or plan.threshold > 0 or "snr" in names else 2,
        # A product of two matrices with this SNR has a lower one.
        min_signal_to_noise=float(snr * snr / (2 * snr + 1) if plan.separation else snr),
    )
    planes = noise_planes(np.empty((depths, 0)) if noise is None else noise, plan)
    arrays, targets = allocate(names, (lines, depths))
    address = field.ctypes.data

    def work(start: int, stop: int) -> None:
        scratch = scratch_for(plan)
        moving_window(
            address, lines, depths, planes, reference, targets, plan, start, stop, scratch
        )

    if field.size:
        over_rows(work, lines, threads, grain=-(-_PIXELS_PER_THREAD // depths))
    return arrays


def _as_plane(plane: ArrayLike | None) -> tuple[float, ...]:
    if plane is None:
        return Plan().axis_plane
    rows = np.asarray(plane, np.float64)
    if rows.shape != (2, 3) or not np.abs(rows @ rows.T - np.eye(2)).max() < 1e-3:
        raise ValueError("axis_plane must be two orthogonal unit vectors, (2, 3)")
    return tuple(rows.ravel().tolist())
