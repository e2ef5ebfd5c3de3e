"""Resampling and dispersion from the fringes of a mirror at two depths."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.oct.interpolation import interpolation_table
from stokesd.processing.oct.smoothing import running_mean, smooth, taper, unwrapped

_NEAREST_BIN = 6
_PADDING = 16
_LEAST_CONTRAST = 30
"""Of a mirror's power over the noise floor."""
_LEAST_LIKENESS = 0.975
_WIDEST = 1.5
"""A corrected peak's width over that of its spectrum with a flat phase."""


@dataclass(frozen=True)
class MirrorCalibration:
    resampling: NDArray[np.float64]
    dispersion: NDArray[np.float64]
    depths: tuple[float, float]
    """Of the two mirrors, in bins."""
    widths: tuple[float, float]
    """Of their corrected peaks: amplitude FWHM in bins."""
    ideal_widths: tuple[float, float]
    """What the same spectra would give with no phase error at all."""
    raw_widths: tuple[float, float]
    profiles: NDArray[np.float64]
    """`(mirror, raw or corrected, z)`: amplitudes."""


class _Fringe(NamedTuple):
    analytic: NDArray[np.complex128]
    phase: NDArray[np.float64]
    weights: NDArray[np.float64]
    """The inverse variance of `phase`."""


def _checked(name: str, fringe: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(fringe)
    if not 1 <= values.ndim <= 3 or values.shape[-1] < 64 or values.size == 0:
        raise ValueError(f"{name} must be a fringe of 64 samples or more, not {values.shape}")
    if values.dtype.kind not in "uif" or not np.isfinite(values).all():
        raise ValueError(f"{name} must hold finite real numbers")
    lines = np.array(values, float, ndmin=3)
    centred: NDArray[np.float64] = lines - lines.mean(axis=-1, keepdims=True)
    return centred


def _band(name: str, power: NDArray[Any], floor: float, first_peak: bool) -> NDArray[np.float64]:
    """A smooth filter that passes the mirror's peak, however far the sweep spreads it."""
    level = running_mean(power, 5)
    level[:_NEAREST_BIN] = 0
    peak = int(np.argmax(level))
    if not level[peak] > _LEAST_CONTRAST * floor:
        raise ValueError(f"{name} shows no mirror: no peak stands 15 dB above the noise")
    if first_peak:
        peak = int(np.argmax(level > level[peak] / 10))
    if peak <= _NEAREST_BIN + 2 and power[:_NEAREST_BIN].max() > level[peak]:
        raise ValueError(f"{name} shows no mirror clear of zero delay; is its background removed?")
    faint = np.flatnonzero(level < max(level[peak] * 1e-3, 4 * floor))
    low, high = faint[faint < peak].max(initial=0), faint[faint > peak].min(initial=len(level))
    margin = 30 + (high - low) / 4
    bins = np.arange(len(level))
    outside = np.maximum((low - bins) / min(margin, low), (bins - high) / margin)
    band: NDArray[np.float64] = np.cos(np.pi / 2 * np.clip(2 * outside - 1, 0, 1)) ** 2
    return band


def _fringes(name: str, lines: NDArray[Any], first_peak: bool) -> list[_Fringe]:
    """The analytic signal of each channel, averaged over its A-lines."""
    n = lines.shape[-1]
    ends = taper(n, 0.06)
    spectra = np.fft.rfft(lines * ends)
    power = (np.abs(spectra) ** 2).mean(axis=(0, 1))
    floor = max(float(np.median(power)), 1e-12 * power.max())
    band = _band(name, power, floor, first_peak)
    # The ends of the record ring, the farther in the less room the filter has above zero delay.
    room = max(int(np.argmax(power * band > (power * band).max() / 100)), 1)
    trusted = taper(n, np.clip(5 / room, 0.06, 0.25)) ** 8
    fringes, steady = [], 0.0
    for channel in spectra * band:
        # The dominant singular vector is the mean after each A-line's own phase is taken out.
        strengths, mixes = np.linalg.eigh(channel @ channel.conj().T)
        mix = mixes[:, -1]
        steady += strengths[-1]
        analytic = np.fft.ifft(mix.conj() @ channel, n)
        phase, weights = unwrapped(analytic, 2 * n**2 / band.sum() * abs(analytic) ** 2 / floor)
        weights *= band.sum() / n * trusted  # Neighbours share their noise.
        fringes.append(_Fringe(analytic / np.maximum(ends, 0.05), phase, weights))
    noise = floor * (band**2).sum() * lines[..., 0].size
    if steady < 0.6 * ((np.abs(spectra * band) ** 2).sum() - 2 * noise):
        raise ValueError(f"{name} changes from one A-line to the next: it shows a sample, or moves")
    return fringes


def _peak(spectrum: NDArray[Any]) -> tuple[float, float]:
    """The position and the full width, in bins, of all that exceeds half the highest amplitude."""
    n = len(spectrum)
    profile = np.abs(np.fft.fft(spectrum * np.hanning(n), _PADDING * n))
    half = profile.max() / 2
    left, right = np.flatnonzero(profile >= half)[[0, -1]]
    before, after = profile[left - 1], profile[(right + 1) % len(profile)]
    slopes = np.maximum(profile[[left, right]] - [before, after], 1e-300)
    width = right - left + np.minimum((profile[[left, right]] - half) / slopes, 1).sum()
    return float(np.argmax(profile) / _PADDING), float(width / _PADDING)


def _ensure_alike(a: _Fringe, b: _Fringe) -> None:
    """Any two phases can be fitted. What marks mirrors is that both show the source's spectrum."""
    n = len(a.phase)
    first, second = (running_mean(abs(f.analytic), n // 64) * np.hanning(n) for f in (a, b))
    if first @ second < _LEAST_LIKENESS * np.linalg.norm(first) * np.linalg.norm(second):
        raise ValueError("the fringes' envelopes differ: each must show one mirror alone")


def _curves(a: _Fringe, b: _Fringe, opposite_sides: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    n = len(a.phase)
    index = np.arange(n)
    weights = a.weights * b.weights / np.maximum(a.weights + b.weights, 1e-300)
    if np.count_nonzero(weights) < n / 8:
        raise ValueError("the fringes are too faint, or beat like those of several reflectors")
    wavenumber = smooth(b.phase + (a.phase if opposite_sides else -a.phase), weights, degree=3)
    slope = np.polyfit(index, wavenumber, 1, w=np.sqrt(weights))[0]
    if abs(slope) * n < 2 * np.pi * 8:
        raise ValueError("the mirrors must lie at least 8 bins apart, and better a hundred")
    steps = np.diff(wavenumber) / slope
    if steps[weights[1:] > weights.max() / 100].min() <= 0:
        raise ValueError("the fringes give no steady sweep: each must show one mirror alone")
    wavenumber = np.r_[0, np.cumsum(np.maximum(steps, 0.1))]
    resampling = np.interp(np.linspace(0, wavenumber[-1], n), wavenumber, index)

    line = np.polyfit(wavenumber, b.phase, 1, w=np.sqrt(b.weights) * np.hanning(n))
    excess = smooth(b.phase - np.polyval(line, wavenumber), b.weights, degree=3)
    return resampling, -np.interp(resampling, index, excess)


def find_mirror(fringe: ArrayLike, *, first_peak: bool = False) -> int:
    """The bin about which a mirror shows, or `ValueError`. Arguments as in `calibrate_mirrors`."""
    found = _fringes("the fringe", _checked("the fringe", fringe), first_peak)
    best = max(found, key=lambda channel: channel.weights.sum()).analytic
    return round(float(np.angle(np.vdot(best[:-1], best[1:]))) * len(best) / (2 * np.pi))


def calibrate_mirrors(
    fringe_a: ArrayLike,
    fringe_b: ArrayLike,
    *,
    opposite_sides: bool = False,
    first_peak: bool = False,
) -> MirrorCalibration:
    """The curves that `a_lines` takes, from background-free fringes of a mirror at two depths.

    A mirror at depth z has the phase `z k + d(k)`, with the sign of d set by its side of zero
    delay, so that two mirrors separate k from d. The dispersion sharpens `fringe_b`.

    A fringe is `(n,)`, `(x, n)` or `(channel, x, n)`. `first_peak` takes the shallowest strong
    peak, for instruments in which a delayed input state makes a second one.
    """
    lines_a, lines_b = _checked("fringe_a", fringe_a), _checked("fringe_b", fringe_b)
    if lines_a.shape[::2] != lines_b.shape[::2]:
        raise ValueError(f"the fringes differ in shape: {np.shape(fringe_a)}, {np.shape(fringe_b)}")
    pairs = zip(
        _fringes("fringe_a", lines_a[:, :256], first_peak),
        _fringes("fringe_b", lines_b[:, :256], first_peak),
        strict=True,
    )
    a, b = max(pairs, key=lambda pair: min(fringe.weights.sum() for fringe in pair))
    _ensure_alike(a, b)
    resampling, dispersion = _curves(a, b, opposite_sides)

    n = len(resampling)
    first, weights = interpolation_table(resampling, "sinc")
    taps = first[:, None] + np.arange(weights.shape[1])
    raw = [a.analytic, b.analytic]
    sharp = [
        (fringe[taps] * weights).sum(axis=1) * np.exp(1j * sign * dispersion)
        for fringe, sign in zip(raw, (-1 if opposite_sides else 1, 1), strict=True)
    ]
    depths, widths = zip(*map(_peak, sharp), strict=True)
    carrier = np.exp(0.5j * np.pi * np.arange(n))
    ideal = [_peak(abs(fringe) * carrier)[1] for fringe in sharp]
    for name, width, best in zip("ab", widths, ideal, strict=True):
        if width > _WIDEST * best:
            raise ValueError(
                f"fringe_{name} does not come to one sharp peak: it must show one mirror alone, "
                "not a sample, and the mirror must keep still"
            )
    profiles = np.abs(np.fft.fft(np.stack([raw, sharp], axis=1) * np.hanning(n)))[..., : n // 2]
    raw_widths = _peak(raw[0])[1], _peak(raw[1])[1]
    return MirrorCalibration(
        resampling, dispersion, depths, widths, (ideal[0], ideal[1]), raw_widths, profiles
    )
