"""What records with the sample arm blocked tell: background, fixed pattern, jitter and noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.oct.fields import FieldPlan, Optics
from stokesd.processing.oct.interpolation import Interpolation
from stokesd.processing.oct.jitter import LagFinder, shifted
from stokesd.processing.oct.smoothing import running_mean, running_median

FEWEST_NOISE_LINES = 32
_SEARCH_SAMPLES = 8
_COARSEST_LAG = 0.05
"""Lags that are less certain than this, in samples, would add more error than they remove."""


@dataclass(frozen=True)
class Dark:
    background: NDArray[np.float64]
    jitter_limit: float
    """Zero where there is no jitter, or no line to read it from."""
    lags: NDArray[np.float32] | None
    lines: list[tuple[int, float]]
    """The strongest fixed lines: bin, and dB over the noise."""


def _power(raw: NDArray[Any], optics: Optics, interpolation: Interpolation) -> NDArray[np.float64]:
    channels, _, n = raw.shape
    plan = FieldPlan(n, optics, "single", channels=channels, interpolation=interpolation)
    return np.asarray((np.abs(plan.field(raw)[..., 0]) ** 2).mean(axis=0, dtype=float).T)


def _floor(power: NDArray[Any]) -> NDArray[Any]:
    return running_median(power, max(9, power.shape[-1] // 32))


def _aligned_mean(raw: NDArray[Any], lags: NDArray[Any]) -> NDArray[np.float64]:
    """Records of nearly the same lag are added before they are moved."""
    groups, members = np.unique(np.rint(lags * 16), return_inverse=True)
    total = np.zeros(raw.shape[::2])
    for chosen in (members == group for group in range(len(groups))):
        total += shifted(raw[:, chosen].sum(axis=1, dtype=float), -lags[chosen].mean())
    return total / len(lags)


def _follow(raw: NDArray[Any], noise: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], float]:
    """The background at the median lag, each record's lag, and the error of one."""
    background = raw[:, 0].astype(float)
    for _ in range(3):
        finder = LagFinder(background, _SEARCH_SAMPLES)
        lags = finder(raw)
        lags -= np.median(lags)
        background = _aligned_mean(raw, lags)
    information = (finder.steepness[: len(noise)] / noise).sum()
    return background, lags, float(1 / np.sqrt(max(information, 1e-12)))


def measure_dark(raw: NDArray[Any], *, jitter: bool = True, allow_reflector: bool = False) -> Dark:
    """From `(channel, x, n)` records. Refuses those that show a sample."""
    background = raw.mean(axis=1, dtype=float)
    if raw.shape[1] < FEWEST_NOISE_LINES:
        return Dark(background, 0.0, None, [])
    n = raw.shape[-1]
    noise = _floor(_power(raw, Optics(background), "linear").mean(axis=0))
    if not noise.min() > 0:
        raise ValueError("the records are all the same: the detector shows no noise")

    limit, lags = 0.0, None
    if jitter:
        sharp, found, error = _follow(raw, running_median(noise, n // 8))
        lags = found if error <= _COARSEST_LAG else None
        if lags is not None and lags.std() > max(2 * error, 0.01):
            background, limit = (
                sharp,
                min(round(1.3 * float(np.abs(lags).max()) + 0.3, 1), _SEARCH_SAMPLES),
            )

    power = _power(raw, Optics(background, limit), "linear").mean(axis=0)
    noise = _floor(power)
    _refuse_scatterer(noise)
    centred = background - background.mean(axis=-1, keepdims=True)
    fixed = 10 * np.log10(_power(centred[:, None], Optics(), "linear").mean(axis=0) / noise + 1e-9)
    moving = 10 * np.log10(power / noise)
    clear = n // 64
    excess = np.maximum(fixed - 50, moving - 25)[clear:]
    if excess.max() > 0 and not allow_reflector:
        raise ValueError(
            f"a reflector shows at bin {clear + np.argmax(excess)}: block the sample arm, "
            "or give the option allow_reflector=true if it is part of the instrument"
        )
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(fixed, 8), 17).max(axis=1)
    peaks = sorted(np.flatnonzero((fixed == nearby) & (fixed > 6)), key=lambda at: -fixed[at])
    lines = [(int(at), round(float(fixed[at]), 1)) for at in peaks if at > 3]
    return Dark(background, limit, lags, lines[:8])


def _refuse_scatterer(noise: NDArray[Any]) -> None:
    """Noise changes slowly with depth. A sample begins at a surface, and fades below it."""
    reach = max(9, len(noise) // 24)
    level = 10 * np.log10(noise[reach // 4 : len(noise) * 7 // 8])
    rise = level[reach:] - level[:-reach]
    if rise.max() > 3 or np.ptp(level[reach:]) > 18:
        where = int(np.argmax(level)) + reach // 4
        raise ValueError(
            f"a sample is in the beam, brightest near bin {where}: block the sample arm"
        )


def measure_noise(
    raw: NDArray[Any], optics: Optics, interpolation: Interpolation = "sinc"
) -> NDArray[np.float64]:
    """The noise power of plain A-lines, `(channel, n // 2)`, smoothed over depth.

    `raw` holds the records that `optics.background` was averaged from. What the fixed pattern
    leaves behind counts as noise, so that narrow peaks are kept.
    """
    lines = raw.shape[1]
    plain = Optics(optics.background, optics.jitter_limit, optics.resampling, optics.dispersion)
    power = _power(raw, plain, interpolation) * (lines + 1) / (lines - 1)
    floor = _floor(power)
    peaks = power > floor * (1 + 4.5 / np.sqrt(lines))
    smoothed = running_mean(np.where(peaks, floor, power), power.shape[-1] // 40)
    return np.where(peaks, power, smoothed)
