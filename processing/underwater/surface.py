"""A smooth surface over an image: a Gaussian process, in a basis of sines (Solin and Sarkka)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.underwater.tiles import Doubles, Floats, Tiles

_ORDERS = np.arange(1, 17)
_DOMAIN = 2.0
"""The sines span this many image widths, so that their fixed ends do not show."""
_LENGTH, _SMOOTHNESS = 0.8, 3.5
"""Of the Matern prior; the length is in image widths."""


def _basis(pixels: NDArray[Any], length: int) -> Doubles:
    place = ((pixels + 0.5) / length - 0.5) / _DOMAIN + 0.5
    return np.asarray(np.sin(np.pi * place[:, None] * _ORDERS))


class Surface:
    """Least-squares fits to values on tiles. Surfaces are about as large as `tiles.mean`."""

    def __init__(self, tiles: Tiles) -> None:
        self._shape = tiles.shape
        self._y, self._x = (
            _basis(starts + (tiles.size - 1) / 2, length)
            for starts, length in zip((tiles.rows, tiles.columns), tiles.shape, strict=True)
        )
        self._yy, self._xx = (
            (b[:, :, None] * b[:, None, :]).reshape(len(b), -1) for b in (self._y, self._x)
        )
        frequency = np.add.outer(_ORDERS**2, _ORDERS**2).ravel() * (np.pi / _DOMAIN) ** 2
        spectrum = (1 + _LENGTH**2 * frequency / (2 * _SMOOTHNESS)) ** -(_SMOOTHNESS + 1)
        self.prior: Doubles = spectrum.sum() / spectrum / 4
        """The inverse variance of each coefficient."""

    def normal(self, weights: Doubles) -> Doubles:
        """The normal matrix of weighted values, with the prior."""
        n = _ORDERS.size
        matrix = (self._yy.T @ weights @ self._xx).reshape(n, n, n, n).transpose(0, 2, 1, 3)
        return matrix.reshape(n * n, n * n) + np.diag(self.prior)

    def project(self, values: Doubles) -> Doubles:
        return (self._y.T @ values @ self._x).reshape(*values.shape[:-2], -1)

    def fit(self, values: Doubles, weights: Doubles) -> Doubles:
        coefficients = np.linalg.solve(self.normal(weights), self.project(weights * values))
        return np.asarray(coefficients, np.float64)

    def on_tiles(self, coefficients: Doubles) -> Doubles:
        return self._y @ coefficients.reshape(_ORDERS.size, -1) @ self._x.T

    def on_pixels(self, coefficients: Doubles) -> Floats:
        y, x = (_basis(np.arange(length, dtype=float), length) for length in self._shape)
        down = y @ coefficients.reshape(_ORDERS.size, -1)
        return down.astype(np.float32) @ x.T.astype(np.float32)
