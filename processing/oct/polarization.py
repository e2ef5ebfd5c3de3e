"""The delay, qHV and q12, from a scatterer without birefringence."""

from dataclasses import dataclass, replace

import numpy as np

from stokesd.processing.oct.delay import find_delay
from stokesd.processing.oct.fields import FieldPlan, InputStates, Optics, usable_depths
from stokesd.processing.oct.mismatch import Array, Moments, by_depth, by_wavenumber
from stokesd.processing.oct.smoothing import running_median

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


def _steadied(field: Array, seen: Array, ramps: bool) -> tuple[Array, float]:
    """The field `(x, z, element)` with each A-line's second column turned to the common phase.

    With `ramps` the turn grows with depth, as it does where each state has a sweep of its own.
    """
    if field.shape[-1] == 1:
        return field.reshape(*field.shape[:2], 2), 0.0
    cross = (field[..., 1] * field[..., 0].conj())[:, seen]
    depth = np.arange(len(seen)) - np.flatnonzero(seen).mean()
    phase = np.zeros(field.shape[:2])
    for reach in (cross.shape[1] // 16, cross.shape[1] // 2) * ramps:
        slopes = np.angle((cross[:, reach:] * cross[:, :-reach].conj()).sum(axis=(1, 2))) / reach
        ramp = np.outer(slopes - slopes.mean(), depth)
        phase += ramp
        cross *= np.exp(-1j * ramp[:, seen, None])
    cross = cross.reshape(len(cross), -1)
    turns = np.eye(len(cross), dtype=np.complex64)[np.argmax(np.abs(cross).sum(axis=1))]
    for _ in range(3):
        turns = np.exp(1j * np.angle(cross @ (turns.conj() @ cross).conj()))
    phase += np.angle(turns * turns.sum().conj())[:, None]
    field[..., 1] *= np.exp(-1j * phase.astype(np.float32))[..., None]
    return field.reshape(*field.shape[:2], 4), float(phase[:, seen].std())


def _extent(field: Array, noise: Array) -> tuple[int, int]:
    """The depths between which the scatterer shows: the longest stretch, without its edges."""
    power = np.abs(field) ** 2
    snr = np.median(power.sum(axis=(2, 3)), axis=0) / noise.sum(axis=(1, 2))[: power.shape[1]]
    bright = np.r_[False, running_median(snr, 15) > _LEAST_SNR, False]
    stretches = np.flatnonzero(np.diff(bright)).reshape(-1, 2)
    start, stop = max(stretches, key=lambda ends: ends[1] - ends[0], default=(0, 0))
    if stop - start < max(32, len(snr) // 10):
        raise ValueError(
            f"a scatterer shows over {stop - start} of {len(snr)} depths only: use a deep, "
            "bright one, such as diluted Intralipid, with its surface near the top of the image"
        )
    return int(start) + 3, int(stop) - 3


def _purity(field: Array, noise: Array, seen: Array) -> tuple[float, float]:
    """The share of the power outside the dominant matrix, and that matrix's mixing."""
    moments = Moments(field[:, seen], noise[seen])
    scale = 1 / moments.measured.sum(axis=1)
    total = np.tensordot(scale, moments.cross, 1) - np.diag(scale @ noise[seen])
    values, vectors = np.linalg.eigh(total)
    shares = np.abs(vectors[:, -1].reshape(2, -1)) ** 2
    return max(0.0, 1 - values[-1] / values.sum()), float((shares / shares.sum(axis=0)).min())


def _ensure_suitable(impurity: float, mixing: float, q_depth: Array) -> None:
    """`q_depth` holds logarithms, where the scatterer was seen."""
    if mixing < _LEAST_MIXING:
        raise ValueError(
            f"one receiver gets only {mixing:.1%} of an input state: adjust the polarization "
            "controller of the sample arm until H and V are about as bright"
        )
    change = np.ptp(q_depth.real @ ([1, -1, -1, 1] if q_depth.shape[1] == 4 else [0.5, -0.5]))
    if impurity > _MOST_IMPURITY or change > _MOST_MIXING_CHANGE:
        raise ValueError(
            "the scatterer changes the polarization: use one that is neither birefringent nor "
            "dense enough to depolarize, such as diluted Intralipid"
        )


def calibrate_polarization(
    raw: Array, optics: Optics, noise_by_bin: Array, input_states: InputStates
) -> PolarizationCalibration:
    """Complete `optics` from `(2, x, n)` fringes of a scatterer without birefringence.

    Each round measures what the corrections so far leave over, and adds that to them.
    """
    n = raw.shape[-1]
    if raw.shape[1] < 64:
        raise ValueError(f"at least 64 A-lines of the scatterer are needed, not {raw.shape[1]}")
    optics = Optics(optics.background, optics.jitter_limit, optics.resampling, optics.dispersion)
    delay = 0.0
    if input_states == "depth-encoded":
        delay = float(find_delay(FieldPlan(n, optics, "single").field(raw[:, :64])[..., 0]))
    plan = FieldPlan(n, replace(optics, delay=delay), input_states)
    start, stop = _extent(plan.field(raw)[:, : plan.sound_depths], plan.noise(noise_by_bin))
    states = 1 if input_states == "single" else 2
    q_k, q_z = np.zeros((2, n), complex), np.zeros((n // 2, 2 * states), complex)
    impurities: list[float] = []
    while True:
        q_depth = np.exp(q_z[: usable_depths(n, delay)]).reshape(-1, 2, states)
        q_hv, q_12 = np.exp(q_k)
        optics = replace(optics, delay=delay or None, q_hv=q_hv, q_12=q_12, q_depth=q_depth)
        plan = FieldPlan(n, optics, input_states)
        seen = np.isin(np.arange(plan.depths), range(start, stop))
        field, jitter = _steadied(plan.field(raw), seen, ramps=not delay)
        noise = plan.noise(noise_by_bin).reshape(plan.depths, -1)
        impurity, mixing = _purity(field, noise, seen)
        impurities.append(impurity)
        if len(impurities) > _ROUNDS:
            break
        step = by_depth(field, noise, seen, delay)
        q_z += np.pad(step, ((0, n // 2 - len(step)), (0, 0)), "edge")
        gains = np.exp(-step).astype(np.complex64)
        windows = np.hanning(n) / np.array([np.ones(n), q_12, q_hv, q_hv * q_12])[:: 3 - states]
        steps = by_wavenumber(field * gains, noise * abs(gains) ** 2, seen, windows)
        q_k[: len(steps)] += steps
        if delay:
            # The delay is the overall slope of the second state's phase.
            turns = np.arange(n) / n
            slope = np.polyfit(turns, q_k[1].imag, 1, w=np.hanning(n) ** 1.5)[0]
            delay += slope / (2 * np.pi)
            q_k[1] -= 1j * slope * turns
    _ensure_suitable(impurity, mixing, q_z[start:stop])
    return PolarizationCalibration(optics, (start, stop), mixing, (impurities[0], impurity), jitter)
