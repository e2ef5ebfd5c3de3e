"""From spectra to A-lines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.oct.interpolation import Interpolation, interpolation_table
from stokesd.processing.threads import over_rows


@kernel
def _transform(
    spectra: Any, background: Any, first: Any, weights: Any, window: Any, out: Any
) -> None:
    n = spectra.shape[1]
    line = np.empty(n, np.float32)
    block = np.empty((1, n), np.complex64)
    for x in range(len(spectra)):
        for i in range(n):
            line[i] = spectra[x, i] - background[i]
        for i in range(n):
            value = np.float32(0)
            for tap in range(weights.shape[1]):
                value += weights[i, tap] * line[first[i] + tap]
            block[0, i] = value * window[i]
        out[x] = np.fft.fft(block)[0, : n // 2]


class SpectralPlan:
    """The tables that turn spectra of `samples` points into A-lines, prepared once.

    The keywords are those of `a_lines`. A plan is immutable, and threads may share it.
    """

    def __init__(
        self,
        samples: int,
        *,
        background: ArrayLike | None = None,
        source: ArrayLike | None = None,
        resampling: ArrayLike | None = None,
        dispersion: ArrayLike | None = None,
        interpolation: Interpolation = "cubic",
    ) -> None:
        self.samples = samples
        self._background = np.zeros(samples, np.float32) + np.asarray(
            0 if background is None else background, np.float32
        )
        positions = np.asarray(np.arange(samples) if resampling is None else resampling, float)
        self._first, weights = interpolation_table(positions, interpolation)
        if source is not None:
            weights /= np.asarray(source)[self._first[:, None] + np.arange(weights.shape[1])]
        self._weights = weights.astype(np.float32)
        phase = np.asarray(0 if dispersion is None else dispersion, float)
        self._window = (np.hanning(samples) * np.exp(1j * phase)).astype(np.complex64)

    def a_lines(self, spectra: ArrayLike, *, threads: int | None = None) -> NDArray[np.complex64]:
        rows = np.ascontiguousarray(spectra, np.float32)
        out = np.empty((len(rows), self.samples // 2), np.complex64)
        tables = self._background, self._first, self._weights, self._window
        over_rows(lambda a, b: _transform(rows[a:b], *tables, out[a:b]), len(rows), threads)
        return out

    def b_scan(self, spectra: ArrayLike, *, threads: int | None = None) -> NDArray[np.float32]:
        with np.errstate(divide="ignore"):
            return 20 * np.log10(np.abs(self.a_lines(spectra, threads=threads)))


def a_lines(
    spectra: ArrayLike, *, threads: int | None = None, **keywords: Any
) -> NDArray[np.complex64]:
    """Complex A-lines `(x, n // 2)` from spectra `(x, n)`."""
    return SpectralPlan(np.shape(spectra)[-1], **keywords).a_lines(spectra, threads=threads)


def b_scan(
    spectra: ArrayLike, *, threads: int | None = None, **keywords: Any
) -> NDArray[np.float32]:
    """The power of `a_lines`, in dB."""
    return SpectralPlan(np.shape(spectra)[-1], **keywords).b_scan(spectra, threads=threads)
