"""The delay, qHV and q12, from a scatterer without birefringence.

Such a sample returns one unitary matrix U times a scalar speckle, so that whatever else changes
with wavenumber or depth belongs to the instrument. Elements are numbered H1, H2, V1, V2.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.oct.delay import find_delay
from stokesd.processing.oct.fields import FieldPlan, InputStates, Optics, usable_depths
from stokesd.processing.oct.smoothing import running_median, smooth, taper, unwrapped

Array = NDArray[Any]

_ROUNDS = 3
_LEAST_SNR = 4.0
_LEAST_MIXING = 0.02
_MOST_IMPURITY = 0.02
"""The share of the scatterer's power that one matrix fails to explain."""
_MOST_MIXING_CHANGE = 0.35
"""In nepers, over depth. Receivers change the mixing of the states little, birefringence much."""


@dataclass(frozen=True)
class PolarizationCalibration:
    optics: Optics
    depths: tuple[int, int]
    """Between which the scatterer was seen. Beyond them the corrections are extrapolated."""
    mixing: float
    """The weakest element's share of its column; 0.5 is best."""
    impurity: tuple[float, float]
    """The share of the power that one matrix fails to explain, before and after."""
    residual_jitter: float
    """Radians rms by which the second column still turns from one A-line to the next."""


class _Moments:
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
    phase = smooth(phase, weights, degree=degree, segments=segments)
    return np.asarray(size + 1j * (phase - np.average(phase, weights=weights)))


def _both(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """The mean of two ratios that differ by a constant; for a unitary U that includes a sign."""
    turns = [ratio / np.abs(ratio) * weights for ratio, weights in (a, b)]
    turn = turns[0] + turns[1] * np.exp(1j * np.angle(np.vdot(turns[1], turns[0])))
    return np.sqrt(np.abs(a[0] * b[0])) * np.exp(1j * np.angle(turn)), _combined(a[1], b[1]) * 4


def _combined(a: Array, b: Array) -> Array:
    return np.asarray(a * b / (a + b + 1e-30))


def _by_depth(field: Array, noise: Array, seen: Array, delay: float) -> Array:
    """`(z, element)`: the logarithm of what the receivers do to each element, against H1."""
    moments = _Moments(field, noise)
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
    # The rest of that mean is U's: |V1 / H1| and |H2 / H1| of a unitary U are both exp(-mixing / 2).
    logs = [0 * v, second + mixing / 2, v + mixing / 2, second + v + differs]
    return np.stack(logs, axis=1)


def _by_wavenumber(field: Array, noise: Array, seen: Array, plan_windows: Array) -> list[Array]:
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
    moments = _Moments(spectra, floor * shape / shape.mean(axis=0))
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


def _steadied(field: Array, seen: Array) -> tuple[Array, float]:
    """The field `(x, z, element)` with each A-line's second column turned to the common phase."""
    if field.shape[-1] == 1:
        return field.reshape(*field.shape[:2], 2), 0.0
    cross = (field[..., 1] * field[..., 0].conj())[:, seen].reshape(len(field), -1)
    turns = np.ones(len(field), np.complex64)
    for pattern in (cross[np.argmax(np.abs(cross).sum(axis=1))], None, None):
        pattern = turns.conj() @ cross if pattern is None else pattern
        turns = np.exp(1j * np.angle(cross @ pattern.conj()))
    turns *= np.exp(-1j * np.angle(turns.sum()))
    field[..., 1] *= turns.conj()[:, None, None]
    return field.reshape(*field.shape[:2], 4), float(np.angle(turns).std())


def _seen(field: Array, noise: Array) -> Array:
    """The depths at which the scatterer shows: the longest stretch, without its edges."""
    power = np.abs(field) ** 2
    snr = np.median(power.sum(axis=(2, 3)), axis=0) / noise.sum(axis=(1, 2))
    bright = np.r_[False, running_median(snr, 15) > _LEAST_SNR, False]
    stretches = np.flatnonzero(np.diff(bright)).reshape(-1, 2)
    start, stop = max(stretches, key=lambda ends: ends[1] - ends[0], default=(0, 0))
    if stop - start < max(32, len(snr) // 10):
        raise ValueError(
            f"a scatterer shows over {stop - start} of {len(snr)} depths only: use a deep, "
            "bright one, such as diluted Intralipid, with its surface near the top of the image"
        )
    seen = np.zeros(len(snr), bool)
    seen[start + 3 : stop - 3] = True
    return seen


def _purity(field: Array, noise: Array, seen: Array) -> tuple[float, float]:
    """The share of the power outside the dominant matrix, and that matrix's mixing."""
    moments = _Moments(field[:, seen], noise[seen])
    scale = 1 / moments.measured.sum(axis=1)
    total = np.tensordot(scale, moments.cross, 1) - np.diag(scale @ noise[seen])
    values, vectors = np.linalg.eigh(total)
    shares = np.abs(vectors[:, -1].reshape(2, -1)) ** 2
    return max(0.0, 1 - values[-1] / values.sum()), float((shares / shares.sum(axis=0)).min())


def calibrate_polarization(
    raw: Array, optics: Optics, noise_by_bin: Array, input_states: InputStates
) -> PolarizationCalibration:
    """Complete `optics` from `(2, x, n)` fringes of a scatterer without birefringence."""
    n = raw.shape[-1]
    if raw.shape[1] < 64:
        raise ValueError(f"at least 64 A-lines of the scatterer are needed, not {raw.shape[1]}")
    optics = Optics(optics.background, optics.jitter_limit, optics.resampling, optics.dispersion)
    delay = 0.0
    if input_states == "depth-encoded":
        delay = float(find_delay(FieldPlan(n, optics, "single").field(raw[:, :64])[..., 0]))
    states = 1 if input_states == "single" else 2
    q_k = np.zeros((2, n), complex)
    q_z = np.zeros((n // 2, 2 * states), complex)

    def measure() -> tuple[Optics, Array, Array]:
        by_depth = np.exp(q_z[: usable_depths(n, delay)]).reshape(-1, 2, states)
        now = replace(
            optics, delay=delay or None, q_hv=np.exp(q_k[0]), q_12=np.exp(q_k[1]), q_depth=by_depth
        )
        plan = FieldPlan(n, now, input_states)
        return now, plan.field(raw), plan.noise(noise_by_bin)

    _, field, noise = measure()
    start, stop = np.flatnonzero(_seen(field, noise))[[0, -1]]
    stop = min(stop, FieldPlan(n, replace(optics, delay=delay), input_states).sound_depths - 8)
    before = None
    for _ in range(_ROUNDS):
        seen = (np.arange(len(noise)) >= start) & (np.arange(len(noise)) <= stop)
        field, noise = _steadied(field, seen)[0], noise.reshape(len(noise), -1)
        before = before or _purity(field, noise, seen)
        step = _by_depth(field, noise, seen, delay)
        q_z += np.pad(step, ((0, n // 2 - len(step)), (0, 0)), "edge")
        gains = np.exp(-step).astype(np.complex64)
        windows = np.hanning(n) * np.exp(-q_k[0] * [[[0]], [[1]]] - q_k[1] * [[0], [1]][:states])
        steps = _by_wavenumber(field * gains, noise * abs(gains) ** 2, seen, windows.reshape(-1, n))
        q_k[: len(steps)] += steps
        if delay:
            # The delay is the overall slope of the second state's phase.
            t = np.arange(n) / n - 0.5
            slope = np.polyfit(t, q_k[1].imag, 1, w=np.hanning(n) ** 1.5)[0]
            delay += slope / (2 * np.pi)
            q_k[1] -= 1j * slope * (t + 0.5)
        optics, field, noise = measure()

    seen = (np.arange(len(noise)) >= start) & (np.arange(len(noise)) <= stop)
    field, jitter = _steadied(field, seen)
    impurity, mixing = _purity(field, noise.reshape(len(noise), -1), seen)
    if mixing < _LEAST_MIXING:
        raise ValueError(
            f"one receiver gets only {mixing:.1%} of an input state: adjust the polarization "
            "controller of the sample arm until H and V are about as bright"
        )
    change = (
        np.ptp(q_z[start:stop].real @ [1, -1, -1, 1])
        if states == 2
        else np.ptp(q_z[start:stop, 1].real) / 2
    )
    if impurity > _MOST_IMPURITY or change > _MOST_MIXING_CHANGE:
        raise ValueError(
            "the scatterer changes the polarization: use one that is neither birefringent nor "
            "dense enough to depolarize, such as diluted Intralipid"
        )
    assert before is not None
    return PolarizationCalibration(
        optics, (int(start), int(stop)), mixing, (before[0], impurity), jitter
    )
