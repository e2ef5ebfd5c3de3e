"""Pools: joined stretches of featureless tiles, which are open water or plain targets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.underwater.tiles import Doubles, Mask, Tiles

_FLAT, _STEP = 1e-3, 0.02
"""Relative to the image's level: texture that always counts as none, and a target's least edge."""
_DRIFT = 0.004
"""A change of polarization that always counts as none."""
_CONVINCING, _SMALLEST = 0.5, 0.015
"""Of the upward steps, and of the image: a smaller pool may be a shadow or a dark spot."""


class Pools:
    """Arrays with one axis are by pool. Pool 0 stands for all tiles that have texture."""

    def __init__(self, tiles: Tiles) -> None:
        intensity, variance = np.where(tiles.valid, tiles.mean[0], 1.0), np.trace(tiles.covariance)
        # Shot noise grows with the light, and read noise does not: allow for either.
        texture = variance / np.sqrt(intensity)
        live = texture[tiles.valid & (texture > 0)]
        quiet = np.quantile(live, 0.003, method="lower") if live.size else 0.0
        self._flat = tiles.valid & (texture <= 2.8 * quiet + _FLAT**2)
        self._polarization = (tiles.mean[1] + 1j * tiles.mean[2]) / intensity
        self._error = np.sqrt(np.abs(variance)) / intensity / tiles.size
        self.label = self._joined(tiles)
        self.size = np.maximum(self._sum(self._flat), 1)
        self._upward = self._upward_steps(tiles)
        large = self.size >= max(_SMALLEST * tiles.valid.sum(), 4)
        self.lowest: Mask = (self._upward >= _CONVINCING) & large
        """A target only adds light, so the steps out of open water go up."""

    def share(self, chosen: Mask) -> Doubles:
        return self._sum(chosen & self._flat) / self.size

    def vouched(self, region: Doubles) -> float:
        """Of a region's featureless tiles, the share that lies in the lowest pools."""
        plain = region * self._flat
        return float(plain[self.lowest[self.label]].sum() / max(plain.sum(), 1))

    def water(self) -> Mask:
        """The tiles of the lowest pool whose polarization is most even, and of any like it."""
        flat, polarization = self._flat, self._polarization
        if not self.lowest.any():
            # No small patch should then set the level. A wide region's misfit shows what it is.
            typical = np.median(polarization[flat].real) + 1j * np.median(polarization[flat].imag)
            distance = np.abs(polarization - typical)
            reach = max(3 * np.median(distance[flat]), 2.5 * np.median(self._error[flat]), _DRIFT)
            return np.asarray(flat & (distance <= reach))
        mean = (self._sum(polarization.real) + 1j * self._sum(polarization.imag)) / self.size
        scatter = self._sum(np.abs(polarization - mean[self.label]) ** 2)
        uneven = np.maximum(scatter / (self._sum(self._error**2) + 1e-7 * self.size), 1)
        best = np.argmax(self.lowest * self._upward * self.size / np.sqrt(uneven))
        return np.asarray((self.lowest & (np.abs(mean - mean[best]) <= _DRIFT))[self.label])

    def _sum(self, values: NDArray[Any]) -> Doubles:
        return np.asarray(np.bincount(self.label.ravel(), values.ravel()), np.float64)

    def _joined(self, tiles: Tiles) -> NDArray[np.int32]:
        """Neighbours are joined unless light or polarization jumps between them."""
        from scipy.ndimage import label

        grid = np.zeros(2 * np.array(self._flat.shape) - 1, bool)
        grid[::2, ::2] = self._flat
        links = grid[1::2, ::2], grid[::2, 1::2]
        for link, (here, there, run, slope) in zip(links, tiles.pairs(1), strict=True):
            step = (
                tiles.mean[0][there] - tiles.mean[0][here] - run * (slope[here] + slope[there]) / 2
            )
            turn = np.abs(self._polarization[there] - self._polarization[here])
            error = np.hypot(self._error[here], self._error[there])
            link[:] = self._flat[here] & self._flat[there] & (turn <= 2 * error + 2 * _DRIFT)
            link &= np.abs(step) <= 3 * error * tiles.mean[0][here] + _STEP / 2
        return np.asarray(label(grid)[0][::2, ::2], np.int32)

    def _upward_steps(self, tiles: Tiles) -> Doubles:
        """From -3 to 1. Steps are taken over two tiles, since an edge may lie within the first."""
        score, steps = np.zeros((2, *self._flat.shape))
        for here, there, step in self._steps(tiles):
            out = (self.label[here] != self.label[there]) & tiles.valid[there] & self._flat[here]
            least = _STEP + 6 * self._error[here] * tiles.mean[0][here]
            up, down = out & (step > least), out & (step < -least)
            score[here] += up - 3.0 * down
            # A speck in the water is a way out too, but hardly a step.
            steps[here] += np.where(up | down, 1.0, 0.2 * out)
        return self._sum(score) / (self._sum(steps) + 2)

    @staticmethod
    def _steps(tiles: Tiles) -> Iterator[tuple[Any, Any, Doubles]]:
        for here, there, run, slope in tiles.pairs(2):
            rise = tiles.mean[0][there] - tiles.mean[0][here]
            yield here, there, rise - run * slope[here]
            yield there, here, run * slope[there] - rise
