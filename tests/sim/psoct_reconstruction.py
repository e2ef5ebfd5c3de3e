"""A plain float64 reconstruction that knows the bench's true curves and shares no code with it."""

import numpy as np


def linear_spectra(frame, instrument):
    """Evenly spaced in wavenumber, by band-limited interpolation, and about zero."""
    n = frame.shape[-1]
    fine = 16 * np.fft.irfft(np.fft.rfft(frame - 32768.0), 16 * n)
    at = 16 * instrument.resampling
    left = at.astype(int)
    return fine[..., left] * (1 - at % 1) + fine[..., left + 1] * (at % 1)


def jones_field(bench, view=None, *, dejitter=True):
    """`(x, z, 2, 2)`, with every fault of the instrument undone but for its fibres."""
    view = () if view is None else (view,)
    settings, instrument = bench.settings, bench.instrument
    jitter = bench.truth(*view).jitter_samples
    frame = bench.frame(*view) - 16 * settings.gain * instrument.baseline(jitter)
    n, z = settings.samples, np.arange(settings.depths)
    k = np.arange(n)
    spectra = linear_spectra(frame, instrument) * np.hanning(n) * np.exp(1j * instrument.dispersion)
    spectra[1] /= instrument.q_hv(k)
    second = np.exp(2j * np.pi * instrument.delay_px * k / n) * instrument.q_12(k)
    columns = []
    for state, carrier in enumerate((1, second)):
        bins = z + state * instrument.delay_px
        column = np.fft.fft(spectra / carrier)[..., z] / instrument.response(bins)[:, None]
        if dejitter:
            column *= np.exp(-2j * np.pi * jitter[:, None] * bins / n)
        columns.append(column[:, state::2] if settings.input_states == "alternating" else column)
    return np.array(columns).transpose(2, 3, 1, 0)


def local_jones(upper, lower):
    adjugate = np.trace(upper, axis1=-2, axis2=-1)[..., None, None] * np.eye(2) - upper
    return lower @ adjugate


def decomposition(matrices):
    """Entropy and dominant matrix of all the matrices together."""
    vectors = matrices.reshape(-1, 4)
    values, vectors = np.linalg.eigh(vectors.T @ vectors.conj())
    shares = np.maximum(values / values.sum(), 1e-30)
    return -(shares * np.log(shares)).sum() / np.log(4), vectors[:, -1].reshape(2, 2)


def retardation(matrix):
    values = np.linalg.eigvals(matrix)
    return np.abs(np.angle(values[..., 0] / values[..., 1]))
