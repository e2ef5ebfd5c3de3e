"""The target-free region: finding one, and what it says of the backscatter."""

from dataclasses import dataclass

import numpy as np

from stokesd.processing.underwater.tiles import Doubles, Floats, Mask, Tiles

_QUIETEST = 1e-4
"""The least noise that is assumed, relative to the image's level."""
_FLAT, _STEP = 1e-3, 0.02
"""On the same scale: texture that always counts as none, and the least step at a target's edge."""
_CANDIDATES, _CONVINCING = 8, 0.5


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


def find_water(tiles: Tiles) -> Mask:
    """Water has no texture, has one polarization throughout, and is darker than what borders it."""
    valid, intensity = tiles.valid, np.where(tiles.valid, tiles.mean[0], 1.0)
    variance = np.trace(tiles.covariance)
    # Shot noise grows with the light, and read noise does not: allow for either.
    texture = variance / np.sqrt(intensity)
    live = texture[valid & (texture > 0)]
    quiet = np.quantile(live, 0.003, method="lower") if live.size else 0.0
    flat = valid & (texture <= 2.8 * quiet + _FLAT**2)

    polarization = (tiles.mean[1] + 1j * tiles.mean[2]) / intensity
    tolerance = max(2.5 * np.sqrt(np.median((variance / intensity**2)[flat])) / tiles.size, 0.004)
    seeds = polarization[flat][:: -(-flat.sum() // 256)]
    alike = np.abs(seeds[:, None] - seeds) <= tolerance
    candidates: list[Mask] = []
    while alike.any() and len(candidates) < _CANDIDATES:
        group = alike[np.argmax(alike.sum(axis=1))].copy()
        candidates.append(flat & (np.abs(polarization - seeds[group].mean()) <= tolerance))
        alike[group] = alike[:, group] = False
    likely = [(_upward_steps(tiles, region), region) for region in candidates]
    upward, region = max(likely, key=lambda pair: pair[0] * np.sqrt(pair[1].sum()))
    if upward < _CONVINCING:
        # No small patch should then set the level. A wide region shows by its misfit what it is.
        typical = complex(np.median(seeds.real), np.median(seeds.imag))
        distance = np.abs(polarization - typical)
        region = flat & (distance <= max(3 * np.median(distance[flat]), tolerance))
    return tiles.paint(region)


def _upward_steps(tiles: Tiles, region: Mask) -> float:
    """A target only adds light, so every step out of the water goes up."""
    steps = []
    for starts, slope, turn in zip((tiles.rows, tiles.columns), tiles.slope, (1, -1), strict=True):
        level, inside, valid, slope = (
            a.transpose((0, 1)[::turn]) for a in (tiles.mean[0], region, tiles.valid, slope)
        )
        for here, there in (np.s_[:-2], np.s_[2:]), (np.s_[2:], np.s_[:-2]):
            expected = level[here] + slope[here] * (starts[there] - starts[here])[:, None]
            steps.append((level[there] - expected)[inside[here] & ~inside[there] & valid[there]])
    step = np.concatenate(steps)
    return float(np.sum(step > _STEP) - 3 * np.sum(step < -_STEP)) / (step.size + 2)
