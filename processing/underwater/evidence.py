"""What an image says of its backscatter B, tile by tile.

`w = (Q, U) - P I`, where P is the backscatter's polarization, holds no backscatter. It is `c T`:
the target's light T times its polarization less P. Five kinds of evidence then bear on `B = I - T`:

water     In the target-free region, T is 0.
texture   Fine detail is the target's alone, so in each tile the slope of w on I is c.
shading   Where w does not turn from one tile to the next, c is constant, and T changes as w does.
material  c varies about one value, perhaps along one direction only.
level     T varies about one value.

Each kind counts by how well it fits, so that an assumption which the scene breaks has little say.
B also stays between 0 and I.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stokesd.processing.underwater.pools import Pools
from stokesd.processing.underwater.tiles import Doubles, Mask, Tiles
from stokesd.processing.underwater.trust import trust
from stokesd.processing.underwater.water import Water

_FLOOR = 0.003
"""No tile is taken to fix B more closely than this, relative to the image's level."""
_PUSH = 12.0
"""The most force with which one tile holds B within bounds, so that an odd one can yield."""
_DRIFT = 10.0
"""How many times the power of the targets' w must exceed that of the drift of P."""
_UNSEEN = 5.0
"""The variance of the change in the size of c, which w does not show, over that in its angle."""
_UNPROVEN = 0.01
"""The belief in a region that is neither evenly polarized nor a step below its surroundings."""
_DEPOLARIZING = 0.3
"""How far the mean polarization of a target is expected to lie from none."""


class Evidence(NamedTuple):
    """One equation a tile: `value = B + extras . (c0, mean T)`, with an inverse variance."""

    value: Doubles
    weight: Doubles
    extras: Doubles | None = None


class Scene:
    def __init__(self, tiles: Tiles, pools: Pools, water: Water) -> None:
        self._water, self._valid, self._pixels = water, tiles.valid, tiles.size**2
        self._pairs = list(tiles.pairs(1))
        self.intensity = np.where(tiles.valid, tiles.mean[0], 1.0)
        to_w = np.array([[1, 0, 0], [-water.polarization[0], 1, 0], [-water.polarization[1], 0, 1]])
        self._w = np.einsum("ij,jyx->iyx", to_w[1:], tiles.mean)
        covariance = np.einsum("ij,jkyx->ikyx", to_w, tiles.covariance)
        covariance = np.einsum("ikyx,lk->ilyx", covariance, to_w)
        noise = to_w @ water.noise @ to_w.T
        self._w_noise = np.trace(noise[1:, 1:]) / 2 / self._pixels + water.scatter**2

        detail = covariance[0, 0] - noise[0, 0]
        textured = tiles.valid & (detail > 3 * noise[0, 0])
        detail = np.where(textured, detail, 1.0)
        self._slope = (covariance[0, 1:] - noise[0, 1:, None, None]) / detail
        cross = covariance[0, 1:, None] * covariance[0, None, 1:]
        misfit = covariance[1:, 1:] - cross / np.maximum(covariance[0, 0], 1e-30)
        # A tile whose misfit is small by chance must not count for more than its neighbours.
        misfit = 0.5 * (misfit + _neighbourly(misfit))
        self._slope_error = misfit / detail * 4 / self._pixels
        self._mean_error = misfit * 4 / self._pixels

        bare = tiles.valid & (covariance[0, 0] < 2 * noise[0, 0])
        bare &= (self._w**2).sum(axis=0) < 12 * self._w_noise
        # A plain stretch of target may be polarized like the water, but it is not joined to it.
        open_water = (pools.share(water.share > 0.9) > 0) | pools.lowest & (pools.share(bare) > 0.8)
        self.bare = bare & open_water[pools.label]
        self._even = (
            min(2 * water.noise[1, 1] / self._pixels / max(water.scatter, 1e-6) ** 2, 1) ** 2
        )
        self._credit = max(pools.vouched(water.share), self._even, _UNPROVEN) ** 2
        self.occupied = tiles.valid & ~self.bare & (water.share < 0.1)
        spread = np.sqrt(np.maximum(covariance[0, 0] - noise[0, 0], 0))
        dip = self.intensity - tiles.darkest - np.abs(tiles.slope).sum(axis=0) * tiles.size / 2
        dead_pixel = dip > 5.5 * np.sqrt(covariance[0, 0])
        self._textured = textured & self.occupied & ~dead_pixel
        lowest = np.maximum(tiles.darkest, self.intensity - 2 * spread * ~dead_pixel)
        self.ceiling = lowest + np.sqrt(noise[0, 0])
        self._hold = np.zeros_like(lowest)

    def typical(self, target: Doubles) -> Doubles:
        """The c of the whole scene."""
        light = max(target[self.occupied].sum(), 1e-9)
        return np.asarray(self._w[:, self.occupied].sum(axis=1) / light)

    def belief(self) -> tuple[Doubles, Doubles]:
        """The normal equations of a prior on c0 and the mean T: c0 lies along the mean w."""
        along = self.typical(np.ones_like(self.intensity))
        across = np.array([-along[1], along[0], 0]) / max(np.hypot(*along), 0.003)
        loose = np.array([_DEPOLARIZING**-2, _DEPOLARIZING**-2, 1e-3])
        unpolarized = np.append(-self._water.polarization, 0)
        return np.diag(loose) + 1e5 * np.outer(across, across), loose * unpolarized

    def evidence(
        self, veil: Doubles, shared: Doubles, *, trial: bool
    ) -> tuple[list[Evidence], list[Evidence]]:
        target = self.intensity - veil
        # No polarization differs from P by more than 2, which bounds T from below.
        size = np.maximum(np.maximum(target, np.hypot(*self._w) / 2), 0.02)
        water, purity = self._in_water(veil)
        # Light from targets in the region spoils P, on which w rests.
        of_w = [self._of_texture(veil, size), self._of_material(target, size, shared[:2])]
        steps = [] if trial else list(self._of_shading(target, size))
        of_w, steps = ([e._replace(weight=e.weight * purity) for e in of] for of in (of_w, steps))
        level = self._of_level(target, shared[2], trial)
        return [water, *of_w, level, self._within_bounds(veil)], steps

    def _of_shading(self, target: Doubles, size: Doubles) -> Iterator[Evidence]:
        """Steps of B. How far w turns between two tiles tells how much c changes there."""
        w = self._w[0] + 1j * self._w[1]
        for here, there, _, _ in self._pairs:
            middle, light = (w[here] + w[there]) / 2, (size[here] + size[there]) / 2
            power = np.abs(middle) ** 2 + self._w_noise + 1e-12
            change = (w[there] - w[here]) * middle.conj() / power
            both = self.occupied[here] & self.occupied[there]
            turning = change.imag**2
            if both.any():
                turning = (turning + _neighbourly(turning)) / 2
            doubt = 2 * self._w_noise / power + _UNSEEN * turning + (0.1 * change.real) ** 2
            step = light * change.real
            weight = trust(
                target[there] - target[here] - step, light**2 * doubt + (_FLOOR / 3) ** 2, both
            )
            yield Evidence(self.intensity[there] - self.intensity[here] - step, weight)

    def _in_water(self, veil: Doubles) -> tuple[Evidence, float]:
        """With how far P can be trusted, from 0 to 1. Targets make a region's I and P uneven."""
        water = self._water
        value = np.where(self.bare, self.intensity, water.intensity)
        share = np.where(self.bare, 1.0, water.share**2)
        variance = _FLOOR**2 + water.noise[0, 0] / self._pixels
        weight = share * trust(value - veil, np.full_like(veil, variance), share > 0)
        of_i = np.sqrt(weight.sum() * variance / share.sum())
        # A drift of P in the region goes on beyond it, and must be small beside the targets' w.
        signal = mean_of((self._w**2).sum(axis=0), self.occupied) + 1e-12
        drift = _DRIFT / water.share.mean() * water.scatter**2 / signal
        purity = max(of_i * self._credit / (1 + drift) ** 2, self._even)
        return Evidence(value, weight * self._credit), float(purity)

    def _of_texture(self, veil: Doubles, size: Doubles) -> Evidence:
        """Gauss-Newton on `slope = w / T`, in which the noisy slope enters linearly."""
        error = self._slope_error * size**2 + self._mean_error + _isotropic(self._w_noise)
        direction = _divide(error, self._w / size)
        information = np.maximum((direction * self._w / size).sum(axis=0), 1e-9)
        step = (direction * (self._w - self._slope * size)).sum(axis=0) / information
        value = self.intensity - size - step
        variance = 1 / information + _FLOOR**2
        return Evidence(value, trust(value - veil, variance, self._textured & (information > 1e-6)))

    def _of_material(self, target: Doubles, size: Doubles, c: Doubles) -> Evidence:
        c = c[:, None, None]
        departure = ((self._w - c * target) / size)[:, self.occupied]
        spread = departure @ departure.T / max(departure.shape[1], 1) + 1e-5 * np.eye(2)
        error = spread[..., None, None] * size**2 + _isotropic(self._w_noise)
        direction = _divide(error, np.broadcast_to(c, self._w.shape))
        information = np.maximum((direction * c).sum(axis=0), 1e-9)
        direction /= information
        seen = (direction * self._w).sum(axis=0)
        weight = trust(target - seen, 1 / information + _FLOOR**2, self.occupied)
        extras = np.concatenate([-direction * size, np.zeros((1, *size.shape))])
        return Evidence(self.intensity - seen - size, weight, extras)

    def _of_level(self, target: Doubles, level: float, trial: bool) -> Evidence:
        variance = np.full_like(target, mean_of((target - level) ** 2, self.occupied) + 0.02**2)
        extras = np.zeros((3, *target.shape))
        extras[2] = 1
        if trial:
            return Evidence(self.intensity, self.occupied * 100 / target.size, extras)
        return Evidence(self.intensity, trust(target - level, variance, self.occupied), extras)

    def _within_bounds(self, veil: Doubles) -> Evidence:
        """A tile that B has just left holds it in place for a while, or B would swing back."""
        allowed = np.clip(veil, 0, self.ceiling)
        excess = np.abs(veil - allowed)
        pressed = self._valid * (excess > 0) * _PUSH / np.maximum(excess, 0.02)
        self._hold = np.maximum(pressed, 0.5 * self._hold)
        return Evidence(allowed, self._hold)


def mean_of(values: Doubles, counted: Mask) -> float:
    return float(values[counted].sum() / max(counted.sum(), 1))


def _isotropic(variance: Doubles) -> Doubles:
    return np.eye(2)[..., None, None] * variance


def _divide(matrix: Doubles, vector: Doubles) -> Doubles:
    """Solve a symmetric 2 x 2 system on each tile."""
    (a, b), (_, d) = matrix
    x, y = vector
    return np.array([d * x - b * y, a * y - b * x] / np.maximum(a * d - b * b, 1e-60))


def _neighbourly(values: Doubles) -> Doubles:
    """The mean of the four tiles around each."""
    y, x = (np.arange(-1, length + 1).clip(0, length - 1) for length in values.shape[-2:])
    down, across = values.take(y, axis=-2), values.take(x, axis=-1)
    return (down[..., 2:, :] + down[..., :-2, :] + across[..., 2:] + across[..., :-2]) / 4
