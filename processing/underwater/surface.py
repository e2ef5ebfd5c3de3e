"""A smooth surface over an image: a Gaussian process, in a basis of sines (Solin and Sarkka)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.underwater.algebra import solve_normal
from stokesd.processing.underwater.tiles import Doubles, Floats, Tiles

_ORDERS = np.arange(1, 17)
_DOMAIN = 2.0
"""The sines span this many image widths, so that their fixed ends do not show."""
_LENGTH, _SMOOTHNESS = 0.8, 3.5
"""Of the Matern prior; the length is in image widths."""
_FIRST, _SECOND = np.triu_indices(_ORDERS.size)
_PAIR = np.zeros((_ORDERS.size, _ORDERS.size), np.intp)
"""Where the product of two sines is kept. Either order gives the same."""
_PAIR[_FIRST, _SECOND] = _PAIR[_SECOND, _FIRST] = np.arange(_FIRST.size)
_ELEMENTS = (_PAIR[:, None, :, None] * _FIRST.size + _PAIR[:, None]).reshape(_PAIR.size, -1)
"""Of the normal matrix, in `Grid.products`. Coefficient `n i + j` is of sine i in y and j in x."""


def _basis(pixels: NDArray[Any], length: int) -> Doubles:
    place = ((pixels + 0.5) / length - 0.5) / _DOMAIN + 0.5
    return np.asarray(np.sin(np.pi * place[:, None] * _ORDERS))


class Grid:
    """Places at which a surface is read, by its basis functions along y and x."""

    def __init__(self, y: Doubles, x: Doubles) -> None:
        self._y, self._x = y, x
        self._yy = y.T[_FIRST] * y.T[_SECOND]
        self._xx = x.take(_FIRST, axis=1) * x.take(_SECOND, axis=1)

    def products(self, weights: Doubles) -> Doubles:
        """The elements of the normal matrix of weighted values, for `Surface.normal`."""
        return self._yy @ (weights @ self._xx)

    def project(self, values: Doubles) -> Doubles:
        return (self._y.T @ values @ self._x).reshape(*values.shape[:-2], -1)

    def read(self, coefficients: Doubles) -> Doubles:
        return (
            self._y @ coefficients.reshape(*coefficients.shape[:-1], _ORDERS.size, -1) @ self._x.T
        )


class Surface:
    """Least-squares fits to values on tiles. Surfaces are about as large as `tiles.mean`."""

    def __init__(self, tiles: Tiles) -> None:
        self._shape = tiles.shape
        y, x = (
            _basis(starts + (tiles.size - 1) / 2, length)
            for starts, length in zip((tiles.rows, tiles.columns), tiles.shape, strict=True)
        )
        self.tiles = Grid(y, x)
        self.steps = Grid(np.diff(y, axis=0), x), Grid(y, np.diff(x, axis=0))
        """From each tile to the next, down and across."""
        frequency = np.add.outer(_ORDERS**2, _ORDERS**2).ravel() * (np.pi / _DOMAIN) ** 2
        spectrum = (1 + _LENGTH**2 * frequency / (2 * _SMOOTHNESS)) ** -(_SMOOTHNESS + 1)
        self.prior: Doubles = spectrum.sum() / spectrum / 4
        """The inverse variance of each coefficient."""

    def normal(self, products: Doubles) -> Doubles:
        """The normal matrix, with the prior."""
        matrix = products.take(_ELEMENTS)
        matrix.flat[:: len(matrix) + 1] += self.prior
        return matrix

    def fit(self, values: Doubles, weights: Doubles) -> Doubles:
        matrix = self.normal(self.tiles.products(weights))
        return solve_normal(matrix, self.tiles.project(weights * values))[0]

    def on_pixels(self, coefficients: Doubles) -> Floats:
        y, x = (_basis(np.arange(length, dtype=float), length) for length in self._shape)
        down = y @ coefficients.reshape(_ORDERS.size, -1)
        return down.astype(np.float32) @ x.T.astype(np.float32)
