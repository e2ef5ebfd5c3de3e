"""Spectral processing in plain NumPy and SciPy: the float64 oracle and the float32 baseline."""

import numpy as np
import scipy.fft


def _cubic(spectra, positions):
    """Neville's scheme through the four nearest samples."""
    n = spectra.shape[-1]
    first = np.clip(np.floor(positions).astype(int) - 1, 0, n - 4)
    t = positions - first
    values = [spectra[..., first + i] for i in range(4)]
    for order in (1, 2, 3):
        values = [
            ((i + order - t) * values[i] + (t - i) * values[i + 1]) / order
            for i in range(4 - order)
        ]
    return values[0]


def a_lines(spectra, *, background=None, resampling=None, dispersion=None, interpolation="cubic"):
    spectra = np.asarray(spectra, float)
    n = spectra.shape[-1]
    if background is not None:
        spectra = spectra - background
    if resampling is not None and interpolation == "linear":
        spectra = np.array([np.interp(resampling, np.arange(n), line) for line in spectra])
    elif resampling is not None:
        spectra = _cubic(spectra, np.clip(resampling, 0, n - 1))
    phase = 0 if dispersion is None else dispersion
    return np.fft.fft(spectra * np.hanning(n) * np.exp(1j * phase))[..., : n // 2]


def baseline_a_lines(spectra, background, resampling, dispersion):
    """Float32 with linear interpolation, as a careful NumPy user would write it."""
    n = spectra.shape[-1]
    below = np.clip(resampling.astype(np.intp), 0, n - 2)
    weight = (resampling - below).astype(np.float32)
    window = (np.hanning(n) * np.exp(1j * dispersion)).astype(np.complex64)
    fringes = spectra.astype(np.float32) - background.astype(np.float32)
    linear = fringes.take(below, axis=-1) * (1 - weight) + fringes.take(below + 1, axis=-1) * weight
    return scipy.fft.fft(linear * window, overwrite_x=True)[..., : n // 2]


def baseline_b_scan(spectra, background, resampling, dispersion):
    return 20 * np.log10(np.abs(baseline_a_lines(spectra, background, resampling, dispersion)))


def peak_width(fringe, resampling=None, dispersion=0.0):
    """Amplitude FWHM in bins of a mirror's peak, with a Hann window and 16-fold zero padding."""
    n = len(fringe)
    if resampling is not None:
        fringe = _cubic(fringe, np.clip(resampling, 0, n - 1))
    profile = np.abs(np.fft.fft(fringe * np.hanning(n) * np.exp(1j * dispersion), 16 * n))[: 8 * n]
    profile[: 16 * 8] = 0
    above = np.flatnonzero(profile >= profile.max() / 2)
    left, right, half = above[0], above[-1], profile.max() / 2
    left -= (profile[left] - half) / (profile[left] - profile[left - 1])
    right += (profile[right] - half) / (profile[right] - profile[right + 1])
    return (right - left) / 16
