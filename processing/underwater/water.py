"""The target-free region: finding one, and what it says of the backscatter."""

from dataclasses import dataclass

import numpy as np

from stokesd.processing.underwater.surface import Surface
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
    """How much that varies among the region's tiles."""
    noise: Doubles
    """The covariance of I, Q and U that noise gives."""
    texture: float
    """The rms of I about a smooth surface, over that of noise. About 1 where there is no target."""


def measure_water(stokes: Floats, tiles: Tiles, mask: Mask, noise_shape: Doubles) -> Water:
    share, mean = tiles.within(stokes, mask)
    if not share.any() or (total := (share * mean).sum(axis=(1, 2)))[0] <= 0:
        raise ValueError("the target-free region has no usable light: it is dark or saturated")
    polarization = total[1:] / total[0]
    inside = share >= 0.9 * share.max()
    departure = mean[1:, inside] - polarization[:, None] * mean[0, inside]
    scatter = float(np.sqrt(np.mean(departure**2) / np.mean(mean[0, inside] ** 2)))

    # Light that is polarized as the backscatter is does not show in U', so that holds only noise.
    across = np.array([0, -polarization[1], polarization[0]]) + np.array([0, 0, 1e-12])
    variance = np.einsum("i,ijyx,j->yx", across, tiles.covariance, across)
    variance /= across @ noise_shape @ across
    level = 1.6 * np.quantile(variance[tiles.valid], 0.02)
    whole = (share > 0.9) & tiles.valid
    noise = noise_shape * max(np.median(variance[whole]) if whole.any() else level, _QUIETEST**2)
    seen = tiles.covariance[0, 0][whole if whole.any() else inside].mean()
    return Water(share, mean[0], polarization, scatter, noise, float(np.sqrt(seen / noise[0, 0])))


def find_water(tiles: Tiles) -> Mask:
    """Water has no texture, is darker than any target beside it, and has one polarization."""
    valid, intensity = tiles.valid, np.where(tiles.valid, tiles.mean[0], 1.0)
    # Shot noise grows with the light, and read noise does not: allow for either.
    texture = np.trace(tiles.covariance) / np.sqrt(intensity) + _QUIETEST**2
    flat = valid & (texture <= 2.2 * np.quantile(texture[valid], 0.02, method="lower"))

    surface, weights = Surface(tiles), valid * 30.0 / valid.sum()
    envelope = intensity
    for _ in range(6):
        envelope = surface.on_tiles(surface.fit(intensity, weights))
        weights = valid * np.where(intensity < envelope, 3000.0, 30.0) / valid.sum()
    height = intensity - envelope
    seeds = flat & (height <= np.quantile(height[flat], 0.25, method="higher"))

    polarization = tiles.mean[1:] / intensity
    typical = np.median(polarization[:, seeds], axis=1)
    distance = np.hypot(*(polarization - typical[:, None, None]))
    tolerance = max(3 * float(np.median(distance[seeds])), 0.003)
    return tiles.paint(flat & (distance <= tolerance))
