"""Estimates from one shot that need little or no training, which a model has to beat."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.oneshot.network import Floats

# The two-step weights of Bioucas-Dias and Figueiredo (2007), for eigenvalues from 0.01 to 1.
_RHO = (1 - 0.1) / (1 + 0.1)
_ALPHA = _RHO**2 + 1
_BETA = 2 * _ALPHA / (1 + 0.01)


def trivial(image: ArrayLike) -> Floats:
    """The guess that the light is unpolarized: S0 = 2 I."""
    return np.multiply.outer(np.array([2, 0, 0, 0], np.float32), np.asarray(image, np.float32))


def minimum_norm(image: ArrayLike, row: ArrayLike) -> Floats:
    """The shortest Stokes vector that explains each pixel."""
    analyzer = np.asarray(row, dtype=np.float32)
    return np.multiply.outer(analyzer / (analyzer @ analyzer), np.asarray(image, np.float32))


def fit_affine(images: Floats, truth: Floats) -> NDArray[np.float64]:
    """The `(2, 4)` gains and offsets of S = gain * I + offset; `truth` has the component first."""
    mean = images.mean(dtype=np.float64)
    centred = images - np.float32(mean)
    variance = np.mean(centred**2, dtype=np.float64)
    gains = np.array([np.mean(centred * part, dtype=np.float64) / variance for part in truth])
    return np.array([gains, [part.mean(dtype=np.float64) for part in truth] - gains * mean])


def affine(image: ArrayLike, fit: NDArray[np.float64]) -> Floats:
    gains, offsets = fit.astype(np.float32)[..., None, None]
    estimate: Floats = gains * np.asarray(image, np.float32) + offsets
    return estimate


def twist(image: ArrayLike, row: ArrayLike, *, weight: float, iterations: int = 200) -> Floats:
    """Minimise `|image - row . S|^2 / 2 + weight * |DCT S|_1` by two-step iterative shrinkage.

    The weight comes down geometrically during the first nine tenths of the iterations, without
    which the largest coefficients would need thousands. Whenever the two-step update raises the
    objective, the plain shrinkage step is taken, as in monotone TwIST.
    """
    from scipy.fft import dctn, idctn

    if not weight > 0:
        raise ValueError(f"weight must be positive, not {weight}")
    shot, analyzer = np.asarray(image, np.float32), np.asarray(row, np.float32)
    usable = np.isfinite(shot)
    if not usable.any():
        return trivial(shot)
    # The basis is orthonormal and the row acts on each pixel, so the two commute.
    seen = dctn(np.where(usable, shot, shot[usable].mean()), norm="ortho").ravel()
    # A coefficient stays 0 until the penalty falls below its pull, so it is left out till then.
    order = np.argsort(-np.abs(seen))
    seen = seen[order]
    minus_pull = -np.abs(seen) * np.abs(analyzer).max()
    step = 1 / float(analyzer @ analyzer)
    descent = np.geomspace(max(-minus_pull[0], weight), weight, iterations * 9 // 10).tolist()

    def objective(coefficients: Floats, penalty: float) -> float:
        misfit = seen[: coefficients.shape[1]] - analyzer @ coefficients
        return float(misfit @ misfit / 2 + penalty * np.abs(coefficients).sum())

    latest, before = np.zeros((2, 4, seen.size), np.float32)
    for penalty in descent + [weight] * (iterations - len(descent)):
        awake = np.searchsorted(minus_pull, np.float32(-penalty))
        current, previous = latest[:, :awake], before[:, :awake]
        shrunk = current + np.outer(step * analyzer, seen[:awake] - analyzer @ current)
        shrunk -= shrunk.clip(-step * penalty, step * penalty)
        two_step = (1 - _ALPHA) * previous + (_ALPHA - _BETA) * current + _BETA * shrunk
        better = objective(two_step, penalty) < objective(current, penalty)
        previous[:] = two_step if better else shrunk
        latest, before = before, latest
    before[:, order] = latest
    estimate = idctn(before.reshape(4, *shot.shape), axes=(1, 2), norm="ortho")
    return np.where(usable, estimate, np.float32(np.nan))
