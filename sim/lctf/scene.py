"""A scene: Stokes images, each with a spectrum, that add up to the light reaching the plate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Spectrum = Callable[[Array], Array]


def white(wavelength_nm: Array) -> Array:
    return np.ones_like(wavelength_nm)


def stokes_of(ex: ArrayLike, ey: ArrayLike) -> Array:
    """Of a Jones vector; (1, i) has S3 > 0."""
    x, y = np.broadcast_arrays(np.asarray(ex), np.asarray(ey))
    cross = 2 * x.conj() * y
    return np.array([abs(x) ** 2 + abs(y) ** 2, abs(x) ** 2 - abs(y) ** 2, cross.real, cross.imag])


def linear(angle: ArrayLike) -> Array:
    return stokes_of(np.cos(angle), np.sin(angle))


UNPOLARIZED = np.array([1.0, 0.0, 0.0, 0.0])


@dataclass(frozen=True)
class _Layer:
    box: tuple[slice, slice]
    stokes: NDArray[np.float32]
    spectrum: Spectrum


class Scene:
    """Painted back to front. `y` and `x` run from -1 to 1 over the longer side."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        half = max(shape) / 2
        self.y, self.x = np.meshgrid(
            *((np.arange(n) - (n - 1) / 2) / half for n in shape), indexing="ij"
        )
        self._layers: list[_Layer] = []

    def paint(self, mask: NDArray[np.bool_], *parts: tuple[ArrayLike, Spectrum]) -> None:
        """Hide what lies under `mask` with the sum of `parts`.

        A part is a spectrum and its Stokes vector, `(4,)` or `(4, n)` for the `n` masked pixels.
        """
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if rows.size == 0:
            return
        for layer in self._layers:
            layer.stokes[:, mask[layer.box]] = 0
        box = (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))
        for vectors, spectrum in parts:
            image = np.zeros((4, *mask[box].shape), np.float32)
            image[:, mask[box]] = np.reshape(vectors, (4, -1))
            self._layers.append(_Layer(box, image, spectrum))

    def seen(self, wavelengths_nm: Array, sensitivity: Array) -> NDArray[np.float32]:
        """The image of a detector with one `(4,)` row of `sensitivity` for each wavelength."""
        image = np.zeros(self.shape, np.float32)
        for layer in self._layers:
            weights = (layer.spectrum(wavelengths_nm) @ sensitivity).astype(np.float32)
            image[layer.box] += np.einsum("s,syx->yx", weights, layer.stokes)
        return image
