"""The plain NumPy form of the decomposition, and scans whose true field is known."""

import numpy as np
from scipy.ndimage import gaussian_filter1d


def fixed_rank(a_lines, window=7, rank=1):
    out = np.empty_like(a_lines)
    for x in range(len(a_lines)):
        first = max(0, x - window // 2)
        lines = a_lines[first : x + window // 2 + 1]
        kept = np.linalg.eigh(lines @ lines.conj().T)[1][:, -rank:]
        out[x] = (kept[x - first] @ kept.conj().T) @ lines
    return out


def speckle(rng, shape, blur=0.0):
    """Of unit power, with a Gaussian lateral blur of `blur` A-lines (sigma)."""
    field = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    if blur:
        field = gaussian_filter1d(field, blur, axis=0, mode="wrap")
    return field / np.sqrt(np.mean(abs(field) ** 2))


def scan(blur, *, jitter=0.0, snr_db=10.0, shape=(256, 1024), envelope=1.0, sideways=0.0, seed=0):
    """The true field and the measured one. `sideways` is the disturbance's own lateral blur."""
    rng = np.random.default_rng(seed)
    truth = speckle(rng, shape, blur) * envelope
    truth *= np.exp(1j * jitter * rng.standard_normal((shape[0], 1)))
    level = np.sqrt(np.mean(abs(truth) ** 2)) * 10 ** (-snr_db / 20)
    return truth, (truth + level * speckle(rng, shape, sideways)).astype(np.complex64)


def gain_db(truth, measured, filtered):
    """By how much filtering lowered the error against the true field."""
    return 10 * np.log10(np.sum(abs(measured - truth) ** 2) / np.sum(abs(filtered - truth) ** 2))
