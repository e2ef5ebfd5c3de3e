"""How good an estimate is, for each Stokes parameter."""

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.oneshot.network import Floats

_SSIM_WINDOW = 7


def ssim(truth: Floats, estimate: Floats, peak: float) -> NDArray[np.float64]:
    """Structural similarity (Wang et al., 2004) of each component, over whole 7 x 7 windows."""
    from scipy.ndimage import uniform_filter

    edge = _SSIM_WINDOW // 2

    def local(values: Floats) -> Floats:
        means: Floats = uniform_filter(values, (1, _SSIM_WINDOW, _SSIM_WINDOW))
        return means[:, edge:-edge, edge:-edge]

    usable = np.isfinite(truth + estimate).all(axis=0)
    a, b = (np.where(usable, values / peak, 0).astype(np.float32) for values in (truth, estimate))
    mean_a, mean_b = local(a), local(b)
    squares, product = mean_a**2 + mean_b**2, mean_a * mean_b
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (local(a * b) - product) + 0.03**2) / (
        local(a * a + b * b) - squares + 0.03**2
    )
    whole = local(usable[None].astype(np.float32))[0] > 0.999
    total: NDArray[np.float64] = (luminance * structure).sum((1, 2), np.float64, where=whole)
    return total / whole.sum() if whole.any() else total * np.nan


class Scores:
    """Gathers PSNR and SSIM as means over images, and R^2 over all their pixels together.

    The peak of all four parameters is the image's largest true S0. A parameter that is nearly
    always 0 therefore gets a high PSNR from any small guess; R^2 does not flatter it.
    """

    def __init__(self) -> None:
        self._psnr: list[NDArray[np.float64]] = []
        self._ssim: list[NDArray[np.float64]] = []
        self._sums = np.zeros((4, 4))

    def add(self, truth: Floats, estimate: Floats) -> None:
        """One `(4, y, x)` image. Pixels that are NaN in either are left out."""
        usable = np.isfinite(truth + estimate).all(axis=0)
        true = truth[:, usable].astype(np.float64)
        peak = true[0].max(initial=0)
        if peak <= 0:
            return
        squared = ((estimate[:, usable] - true) ** 2).sum(axis=1)
        count = np.full(4, true.shape[1])
        self._sums += [count, true.sum(axis=1), (true**2).sum(axis=1), squared]
        self._psnr.append(-10 * np.log10(np.maximum(squared / count / peak**2, 1e-20)))
        if np.isfinite(similarity := ssim(truth, estimate, peak)).all():
            self._ssim.append(similarity)

    def result(self) -> dict[str, list[float | None]]:
        """`psnr_db`, `ssim` and `r2`, each for S0 to S3; R^2 is None if the truth is constant."""
        if not self._ssim:
            raise ValueError("no held-out image has enough usable pixels to be scored")
        count, total, squares, errors = self._sums
        spread = squares - total**2 / count
        return {
            "psnr_db": np.mean(self._psnr, axis=0).tolist(),
            "ssim": np.mean(self._ssim, axis=0).tolist(),
            "r2": [
                float(1 - e / s) if s > 0 else None for e, s in zip(errors, spread, strict=True)
            ],
        }
