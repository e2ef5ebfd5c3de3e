"""The sum over depths of `a[z] exp(2j pi z k / n)`, at unevenly spaced wavenumbers k.

This is a non-uniform FFT: an oversampled transform, read through a short kernel whose own
transform was divided out beforehand. Its error is far below one step of the converter.
"""

import numpy as np

from stokesd.sim.psoct.scene import Array

_TAPS, _OVERSAMPLING = 4, 4


def _kernel(distance: Array) -> Array:
    """The exponential of a semicircle."""
    beta = 0.98 * np.pi * _TAPS * (1 - 0.5 / _OVERSAMPLING)
    return np.asarray(np.exp(beta * (np.sqrt(np.maximum(1 - (2 * distance / _TAPS) ** 2, 0)) - 1)))


class Sweep:
    def __init__(self, k: Array, depths: int) -> None:
        self._size = 1 << (_OVERSAMPLING * depths - 1).bit_length()
        position = k * self._size / k.size
        nodes = np.floor(position).astype(int) + np.arange(1 - _TAPS // 2, 1 + _TAPS // 2)[:, None]
        # Depths are counted from their middle, where the kernel is most exact.
        centred = np.exp(2j * np.pi * (depths // 2) * (position - nodes) / self._size)
        self._nodes = nodes % self._size
        self._weights = (_kernel(position - nodes) * centred).astype(np.complex64)
        points, weights = np.polynomial.legendre.leggauss(32)
        points, weights = points * _TAPS / 2, weights * _TAPS / 2
        waves = np.cos(2 * np.pi * np.outer(np.arange(depths) - depths // 2, points) / self._size)
        self._emphasis = (self._size / (waves @ (_kernel(points) * weights))).astype(np.float32)

    def __call__(self, amplitudes: Array) -> Array:
        """From `(..., z)` to `(..., sample)`."""
        fine = np.fft.ifft(amplitudes * self._emphasis, self._size)
        total: Array = fine.take(self._nodes[0], -1) * self._weights[0]
        for nodes, weights in zip(self._nodes[1:], self._weights[1:], strict=True):
            tap = fine.take(nodes, -1)
            tap *= weights
            total += tap
        return total
