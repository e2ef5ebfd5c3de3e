"""How the elements of the Jones matrix differ in an instrument, by depth and by wavenumber.

A scatterer without birefringence returns one unitary matrix U times a scalar speckle, so that
whatever else changes belongs to the instrument. Fields are `(x, z, element)`, with the elements
H1, H2, V1, V2, or H and V. `seen` marks the depths at which the scatterer shows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.oct.smoothing import smooth, taper, unwrapped

Array = NDArray[Any]

_MOST_NEPERS = 2.0
"""A fit to the wrong sample runs away beyond it, and would overflow before it is refused."""


class Moments:
    """Second moments of `(x, position, element)` values over their A-lines."""

    def __init__(self, values: Array, noise: Array) -> None:
        by_position = np.ascontiguousarray(values.transpose(1, 2, 0))
        self.lines = len(values)
        self.cross = (by_position @ by_position.conj().swapaxes(1, 2)).astype(complex) / self.lines
        self.measured = np.einsum("pii->pi", self.cross).real + 1e-30
        self.signal = np.maximum(self.measured - noise, 1e-3 * self.measured)

    def ratio(self, top: int, bottom: int) -> tuple[Array, Array]:
        """One element over another, and the inverse variance of its logarithm."""
        cross = self.cross[:, top, bottom]
        coherence = np.abs(cross) ** 2 / (self.measured[:, top] * self.measured[:, bottom])
        coherence = np.clip(coherence - 4 / self.lines, 0, 0.9999)
        size = np.sqrt(self.signal[:, top] / self.signal[:, bottom])
        return size * np.exp(1j * np.angle(cross)), self.lines * coherence / (1 - coherence)


def _logarithm(ratio: Array, weights: Array, degree: int, segments: int) -> Array:
    """A smooth fit to `log(ratio)`, with no mean phase."""
    phase, weights = unwrapped(ratio, weights)
    if np.count_nonzero(weights) < 16:
        raise ValueError(
            "the elements of the Jones matrix do not follow each other: use a bright scatterer "
            "that keeps polarization, and send light of each state to both receivers"
        )
    size = smooth(np.log(np.abs(ratio)), weights, degree=degree, segments=segments)
    middle = np.average(size, weights=weights)
    size = size.clip(middle - _MOST_NEPERS, middle + _MOST_NEPERS)
    phase = smooth(phase, weights, degree=degree, segments=segments)
    return np.asarray(size + 1j * (phase - np.average(phase, weights=weights)))


def _both(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """The mean of two ratios that differ by a constant; for a unitary U that includes a sign."""
    turns = [ratio / np.abs(ratio) * weights for ratio, weights in (a, b)]
    turn = turns[0] + turns[1] * np.exp(1j * np.angle(np.vdot(turns[1], turns[0])))
    return np.sqrt(np.abs(a[0] * b[0])) * np.exp(1j * np.angle(turn)), _combined(a[1], b[1]) * 4


def _combined(a: Array, b: Array) -> Array:
    return np.asarray(a * b / (a + b + 1e-30))


def by_depth(field: Array, noise: Array, seen: Array, delay: float) -> Array:
    """`(z, element)`: the logarithm of what the receivers do to each element, against H1."""
    moments = Moments(field, noise)
    if field.shape[-1] == 2:
        ratio, weights = moments.ratio(1, 0)
        v = _logarithm(ratio, weights * seen, 1, 8)
        return np.stack([0 * v, v - v.real[seen].mean()], axis=1)
    (v1, w1), (v2, w2), (h2, w3) = moments.ratio(2, 0), moments.ratio(3, 1), moments.ratio(1, 0)
    v, second = _logarithm(v1, w1 * seen, 1, 8), _logarithm(h2, w3 * seen, 1, 8)
    # The states meet the receivers at different frequencies, so V over H differs between them.
    # For a unitary U the two ratios have opposite signs, which fixes the phase of that difference.
    cross, weights = -v2 / v1, _combined(w1, w2) * seen
    differs = _logarithm(cross, weights, 1, 8)
    differs += 1j * np.angle(weights @ np.exp(1j * (np.angle(cross) - differs.imag)))
    # Its size cannot be told from U's mixing, but follows from the slope of V over H.
    slope = np.polyfit(np.flatnonzero(seen), (v + differs / 2).real[seen], 1)[0]
    mixing = differs.real[seen].mean() - slope * delay
    # The rest is U's own: |V1 / H1| and |H2 / H1| of a unitary U are both exp(-mixing / 2).
    logs = [0 * v, second + mixing / 2, v + mixing / 2, second + v + differs]
    return np.stack(logs, axis=1)


def by_wavenumber(field: Array, noise: Array, seen: Array, plan_windows: Array) -> list[Array]:
    """The logarithms of qHV and, for two states, q12."""
    n = plan_windows.shape[-1]
    start, stop = np.flatnonzero(seen)[[0, -1]]
    gate = taper(stop + 1 - start, 0.1).astype(np.float32)[:, None]
    # Each depth counts alike, and dividing by the brightness keeps the surface from ringing.
    gate = gate / np.sqrt((np.abs(field[:, start : stop + 1]) ** 2).mean(axis=(0, 2)))[:, None]
    points = 1 << int(stop - start).bit_length()
    spectra = np.fft.ifft(field[:, start : stop + 1] * gate, points, axis=1)
    k = np.arange(points) * n / points
    shape = np.abs(plan_windows[:, k.astype(int)].T) ** 2
    floor = (noise[start : stop + 1] * gate**2).sum(axis=0) / points**2
    moments = Moments(spectra, floor * shape / shape.mean(axis=0))
    ratios = (
        [moments.ratio(1, 0)]
        if field.shape[-1] == 2
        else [_both(moments.ratio(a, 0), moments.ratio(3, b)) for a, b in ((2, 1), (1, 2))]
    )
    lit = np.maximum(np.hanning(n)[k.astype(int)] - 0.02, 0)
    logs = []
    for ratio, weights in ratios:
        fit = _logarithm(ratio, weights * lit, 2, 16)
        fit = fit - np.average(fit.real, weights=lit**2)
        beyond = 2 * fit[-1] - fit[-2]
        logs.append(np.interp(np.arange(n), np.r_[k, n], np.r_[fit, beyond]))
    return logs
