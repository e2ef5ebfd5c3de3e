"""What the target-free region says of the backscatter."""

from dataclasses import dataclass

import numpy as np

from stokesd.processing.underwater.tiles import Doubles, Floats, Mask, Tiles

_QUIETEST = 1e-4
"""The least noise that is assumed, relative to the image's level."""


@dataclass(frozen=True)
class Water:
    share: Doubles
    """Of each tile, in the region."""
    intensity: Doubles
    """The mean of that share."""
    polarization: Doubles
    """The backscatter's Q / I and U / I."""
    scatter: float
    """By how much Q and U depart from that, among the region's tiles (rms)."""
    noise: Doubles
    """The covariance of I, Q and U that noise gives."""
    texture: float
    """How uneven I or its polarization is, over what noise explains. About 1 in open water."""


def measure_water(stokes: Floats, tiles: Tiles, mask: Mask, noise_shape: Doubles) -> Water:
    share, mean = tiles.within(stokes, mask)
    if not share.any() or (total := (share * mean).sum(axis=(1, 2)))[0] <= 0:
        raise ValueError("the target-free region has no usable light: it is dark or saturated")
    polarization = total[1:] / total[0]
    inside = share >= 0.9 * share.max()
    departure = mean[1:, inside] - polarization[:, None] * mean[0, inside]
    scatter = float(np.sqrt(np.mean(departure**2)))

    # Light that is polarized as the backscatter is does not show in U', so that holds only noise.
    across = np.array([0, -polarization[1], polarization[0]]) + np.array([0, 0, 1e-12])
    variance = np.einsum("i,ijyx,j->yx", across, tiles.covariance, across)
    variance /= across @ noise_shape @ across
    level = 1.6 * np.quantile(variance[tiles.valid], 0.02)
    whole = (share > 0.9) & tiles.valid
    noise = noise_shape * max(np.median(variance[whole]) if whole.any() else level, _QUIETEST**2)
    seen = tiles.covariance[0, 0][whole if whole.any() else inside].mean()
    seen += _unevenness(mean[0], inside)
    texture = np.sqrt(
        max(seen / noise[0, 0], (scatter * tiles.size) ** 2 * share.max() / noise[1, 1])
    )
    return Water(share, mean[0], polarization, scatter, noise, float(texture))


def _unevenness(level: Doubles, inside: Mask) -> float:
    """The variance among neighbouring tiles that a parabola through them leaves."""
    third = [
        np.diff(np.where(inside, level, np.nan), 3, axis=axis).ravel() ** 2 / 20 for axis in (0, 1)
    ]
    both = np.concatenate(third)
    return float(np.nansum(both) / max(np.isfinite(both).sum(), 1))
