"""From counts to light: the camera's dark signal and response, and the lamp's drift."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.polarimetry.kernels import Floats

_DEAD = 0.1
"""A pixel that responds with less than this fraction of the median is masked."""
_ROUGH = 0.25
_BLOCK_PX = 8
_SCENE_CHANGE = 0.02
"""RMS, as a fraction of the mean."""


@dataclass(frozen=True)
class Dark:
    """What each pixel reads without light: `offset + rate * exposure_s`."""

    offset: Floats
    rate: Floats

    @classmethod
    def fit(cls, frames: ArrayLike, exposures_s: ArrayLike) -> Self:
        """A straight line through the frames; a constant, if all have one exposure."""
        stack = np.asarray(frames, dtype=np.float32)
        times = np.asarray(exposures_s, dtype=np.float64)
        spread = times - times.mean()
        varied = np.ptp(times) > 0.01 * times.max()
        weights = spread / (spread @ spread) if varied else np.zeros_like(spread)
        mean = stack.mean(axis=0)
        rate = np.tensordot(weights.astype(np.float32), stack - mean, 1)
        return cls(mean - rate * np.float32(times.mean()), rate)

    def at(self, exposure_s: float) -> Floats:
        return self.offset + self.rate * np.float32(exposure_s)


def count_rate(
    frame: NDArray[Any], exposure_s: float, dark: Dark | None, saturation: float | None
) -> Floats:
    """Counts a second above the dark; NaN where the pixel saturated."""
    rate = frame.astype(np.float32)
    if saturation is not None:
        rate[frame >= saturation] = np.nan
    if dark is not None:
        rate -= dark.at(exposure_s)
    rate *= np.float32(1 / exposure_s)
    return rate


def fit_flat(white: ArrayLike) -> tuple[Floats, float]:
    """The flat field, whose median is 1, and the median itself, from S0 of a uniform target."""
    s0 = np.asarray(white, dtype=np.float32)
    usable = np.isfinite(s0)
    if usable.mean() < 0.9:
        raise ValueError(f"{1 - usable.mean():.0%} of the white target is saturated or unlit")
    level = float(np.median(s0[usable]))
    if level <= 0:
        raise ValueError("the white target is no brighter than the dark")
    flat = np.where(s0 > _DEAD * level, s0 / level, np.nan).astype(np.float32)
    # Vignetting is smooth, and pixels differ by a few percent.
    apart = max(len(flat) // 32, 2)
    contrast = np.abs(flat[apart:, apart:] / flat[:-apart, :-apart] - 1)
    if np.mean(contrast < _ROUGH) < 0.8:
        raise ValueError("the white target is not uniform, or does not fill the view")
    return flat, level


def common_means(*images: Floats) -> NDArray[np.float64]:
    """Each image's mean over the pixels that are finite in all; NaN if there are none."""
    good = np.isfinite(images[0])
    for image in images[1:]:
        good &= np.isfinite(image)
    if not good.any():
        return np.full(len(images), np.nan)
    where: Any = True if good.all() else good
    return np.array([image.mean(dtype=np.float64, where=where) for image in images])


def lamp_change(before: Floats, after: Floats, least: float) -> float | None:
    """The lamp's brightness in `after` over that in `before`, two views with the same settings.

    None if the mean of `before` is not above `least`: the analyzer can extinguish a whole scene.
    """
    first, second = common_means(before, after)
    return float(second / first) if first > max(least, 0) else None


def same_scene(before: Floats, after: Floats) -> bool:
    """Whether two views differ only by a gain and by noise, or are too dark to tell.

    Means of small blocks are compared, since noise cancels in them and a moved edge does not.
    """
    first, second = common_means(before, after)
    rows, columns = np.array(before.shape) // _BLOCK_PX
    if not (first > 0 and second > 0 and rows * columns):
        return True
    difference = np.nan_to_num(after / np.float32(second) - before / np.float32(first))
    blocks = difference[: rows * _BLOCK_PX, : columns * _BLOCK_PX].reshape(
        rows, _BLOCK_PX, columns, _BLOCK_PX
    )
    between = float(np.mean(blocks.mean(axis=(1, 3)) ** 2))
    noise = float(np.mean(blocks**2)) / _BLOCK_PX**2
    return between - 3 * noise <= _SCENE_CHANGE**2
