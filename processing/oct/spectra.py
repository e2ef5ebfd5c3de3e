"""From spectra to A-lines."""

from functools import lru_cache
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.buffers import aligned
from stokesd.processing.oct.interpolation import Interpolation, interpolation_table
from stokesd.processing.oct.records import Records
from stokesd.processing.oct.transform import Tables, split, transform

_MOST_SAMPLES = 1 << 20
_Result = TypeVar("_Result", np.complex64, np.float32)


def curve(name: str, values: ArrayLike | None, default: NDArray[Any]) -> NDArray[Any]:
    """A table as given, checked against the shape and kind of its default."""
    if values is None:
        return default
    array = np.asarray(values)
    if array.shape != default.shape:
        raise ValueError(f"{name} must have shape {default.shape}, not {array.shape}")
    if not np.can_cast(array.dtype, default.dtype, "same_kind") or not np.isfinite(array).all():
        kind = "" if np.iscomplexobj(default) else " real"
        raise ValueError(f"{name} must hold finite{kind} numbers")
    return array.astype(default.dtype)


def resampler(
    samples: int, resampling: ArrayLike | None, interpolation: Interpolation
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The interpolation table for the keyword `resampling`."""
    if not 4 <= samples <= _MOST_SAMPLES:
        raise ValueError(f"a spectrum must have 4 to {_MOST_SAMPLES} samples, not {samples}")
    positions = curve("resampling", resampling, np.arange(samples, dtype=float))
    low, high = positions.min(), positions.max()
    if high - low < samples / 8 or low < -samples / 8 or high > samples * 9 / 8:
        raise ValueError(
            f"resampling must hold fractional sample indices, from about 0 to {samples - 1}, "
            f"but runs from {low:g} to {high:g}"
        )
    exact = resampling is None and interpolation in get_args(Interpolation)
    return interpolation_table(positions, "linear" if exact else interpolation)


def window(samples: int, dispersion: ArrayLike | None) -> NDArray[np.complex128]:
    """What the resampled spectrum is multiplied by."""
    phase = curve("dispersion", dispersion, np.zeros(samples))
    result: NDArray[np.complex128] = np.hanning(samples) * np.exp(1j * phase)
    return result


@lru_cache(maxsize=4)
def _prepared(
    resampling: bytes | None, dispersion: bytes, interpolation: Interpolation
) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.complex64]]:
    """Making these takes as long as transforming 64 lines, and callers repeat their curves."""
    phase = np.frombuffer(dispersion)
    positions = None if resampling is None else np.frombuffer(resampling)
    first, weights = resampler(len(phase), positions, interpolation)
    return first, split(weights), window(len(phase), phase).astype(np.complex64)


class SpectralPlan:
    """The tables that turn spectra of `samples` points into A-lines, prepared once.

    The keywords are those of `a_lines`. Threads may share a plan.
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
        zeros = np.zeros(samples)
        first, weights, taper = _prepared(
            None if resampling is None else curve("resampling", resampling, zeros).tobytes(),
            curve("dispersion", dispersion, zeros).tobytes(),
            interpolation,
        )
        if source is not None:
            spectrum = curve("source", source, np.ones(samples))
            if spectrum.min() <= 0:
                raise ValueError("source must be positive, since the spectra are divided by it")
            taps = first[:, None] + np.arange(weights.shape[1])
            weights = (weights / spectrum[taps, None]).astype(np.float32)
        self._background = curve("background", background, zeros)
        self._tables = Tables(
            self._background.astype(np.float32)[None, None],
            first,
            weights,
            taper[None, None],
            np.ones((1, 1, samples // 2), np.complex64),
        )

    def a_lines(self, spectra: ArrayLike, *, threads: int | None = None) -> NDArray[np.complex64]:
        return self._apply(np.asarray(spectra), np.complex64, threads)

    def b_scan(self, spectra: ArrayLike, *, threads: int | None = None) -> NDArray[np.float32]:
        return self._apply(np.asarray(spectra), np.float32, threads)

    def _apply(
        self, spectra: NDArray[Any], dtype: type[_Result], threads: int | None
    ) -> NDArray[_Result]:
        if _samples(spectra) != self.samples:
            raise ValueError(f"the spectra have {spectra.shape[-1]} samples, not {self.samples}")
        tables = self._tables
        if spectra.dtype.kind in "uif" and not np.can_cast(spectra.dtype, np.float32):
            # Rounding first would lose a faint fringe on a large offset.
            spectra = np.subtract(spectra, self._background, out=np.empty(spectra.shape, "f4"))
            tables = tables._replace(background=np.zeros_like(tables.background))
        records = Records.of(spectra.reshape(1, -1, self.samples))
        out = aligned((records.data.shape[1], self.samples // 2), dtype)
        transform(records, tables, out, threads)
        return out.reshape(*spectra.shape[:-1], self.samples // 2)


def _samples(spectra: NDArray[Any]) -> int:
    if spectra.ndim == 0:
        raise ValueError("spectra must be an array whose last axis is the spectrum")
    return int(spectra.shape[-1])


def a_lines(
    spectra: ArrayLike,
    *,
    background: ArrayLike | None = None,
    source: ArrayLike | None = None,
    resampling: ArrayLike | None = None,
    dispersion: ArrayLike | None = None,
    interpolation: Interpolation = "cubic",
    threads: int | None = None,
) -> NDArray[np.complex64]:
    """Complex A-lines `(..., n // 2)` from spectra `(..., n)`.

    Subtract `background`, divide by `source`, sample at the fractional indices `resampling`,
    multiply by Hann and `exp(1j * dispersion)`, and take the forward FFT. Each of the four has n
    values, and None leaves its step out. `threads=None` uses every core.
    """
    spectra = np.asarray(spectra)
    return SpectralPlan(
        _samples(spectra),
        background=background,
        source=source,
        resampling=resampling,
        dispersion=dispersion,
        interpolation=interpolation,
    ).a_lines(spectra, threads=threads)


def b_scan(spectra: ArrayLike, *, threads: int | None = None, **curves: Any) -> NDArray[np.float32]:
    """`20 log10 |a_lines(...)|` in one pass, with its keywords; NaN where there is no power."""
    spectra = np.asarray(spectra)
    return SpectralPlan(_samples(spectra), **curves).b_scan(spectra, threads=threads)
