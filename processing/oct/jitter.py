"""Each sweep's trigger jitter, read from the fixed pattern in its own record.

A record with lag m holds `background[i + m]`. No A-line depends on another, so the result is the
same for any block size.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import borrowed
from stokesd.processing.oct.records import Records, read_record
from stokesd.processing.oct.smoothing import running_mean, running_median

_STEPS_PER_SAMPLE = 8
_ENVELOPE_BINS = 8


def shifted(lines: NDArray[Any], lags: NDArray[Any]) -> NDArray[np.float64]:
    """`lines[..., i + lags]` by band-limited interpolation; `lags` broadcasts to `(..., 1)`."""
    n = lines.shape[-1]
    spectrum = np.fft.rfft(np.concatenate([lines, lines[..., ::-1]], axis=-1))
    moved = np.fft.irfft(spectrum * np.exp(1j * np.pi / n * np.arange(n + 1) * lags))
    return np.asarray(moved[..., :n], float)


def moving_background(background: NDArray[Any]) -> NDArray[np.float32]:
    """`(channel, 4, n)`: the background as a cubic in a lag of up to half a sample."""
    nodes = 0.5 * np.cos(np.pi * (np.arange(4) + 0.5) / 4)
    values = shifted(np.asarray(background, float)[:, None], nodes[:, None])
    return np.asarray(np.linalg.solve(np.vander(nodes, increasing=True), values), np.float32)


class LagFilter(NamedTuple):
    """The score of each lag is its offset, plus the record's projections times their `scores`."""

    background: NDArray[np.float32] = np.empty((0, 0, 0), np.float32)
    basis: NDArray[np.float32] = background
    """`(channel, term, n)`. Empty where lags are not looked for."""
    scores: NDArray[np.float32] = np.empty((0, 0), np.float32)
    offsets: NDArray[np.float32] = np.empty(0, np.float32)
    reluctance: float = 0.0


@inline
def _best_lag(fit: Any, reluctance: float) -> float:
    """One line matches again a period later: of peaks that are all but equal, take the nearest."""
    best, highest = 0.0, -np.inf
    for step in range(1, len(fit) - 1):
        left, right = fit[step] - fit[step - 1], fit[step] - fit[step + 1]
        if left > 0 and right >= 0:
            between = (left - right) / (left + right) / 2
            lag = (step + between - len(fit) // 2) / _STEPS_PER_SAMPLE
            height = fit[step] + (left - right) * between / 4 - reluctance * abs(lag)
            if height > highest:
                best, highest = lag, height
    return best


@kernel
def find_lags(records: Any, matched: Any, first: int, out: Any) -> None:
    """Fill `out` with the lags of the A-lines from `first` on."""
    records, (background, basis, scores, offsets, reluctance) = borrowed((records, matched))
    row = np.empty(basis.shape[2], np.float32)
    fit = np.empty(len(offsets), np.float32)
    for x in range(first, first + len(out)):
        for step in range(len(fit)):
            fit[step] = offsets[step]
        for channel in range(len(basis)):
            read_record(
                records.data[channel, x], records.kind, np.float32(0), background[channel], row
            )
            for term in range(len(scores)):
                projection = np.float32(0)
                for i in range(len(row)):
                    projection += row[i] * basis[channel, term, i]
                for step in range(len(fit)):
                    fit[step] += projection * scores[term, step]
        out[x - first] = _best_lag(fit, reluctance)


class LagFinder:
    """A matched filter for the lines in `background` `(channel, n)`, for lags up to `limit`."""

    def __init__(self, background: NDArray[Any], limit: float) -> None:
        background = np.asarray(background, float)
        channels, n = background.shape
        if not 0 < limit <= min(64, n / 8):
            raise ValueError(f"jitter can be followed up to {min(64, n // 8)} samples, not {limit}")
        hann = np.hanning(n)
        centred = background - background.mean(axis=-1, keepdims=True)
        power = (np.abs(np.fft.rfft(centred * hann)) ** 2).sum(axis=0)
        # Only bins that hold a line count: the others would let the sample in.
        lines = power > 12 * running_median(power, n // 8) + 1e-12 * power.max()
        lines[:_ENVELOPE_BINS] = False
        passed = running_mean(np.minimum(running_mean(lines * 1.0, 9) * 9, 1), 5)
        passed[: _ENVELOPE_BINS // 2] = 0
        self.steepness = power * passed**2 * (2 * np.pi / n * np.arange(len(power))) ** 2
        """By bin: the power of the change that a lag of one sample makes."""

        steps = int(np.ceil(limit * _STEPS_PER_SAMPLE)) + 1
        lags = np.arange(-steps, steps + 1) / _STEPS_PER_SAMPLE
        patterns = np.fft.rfft(shifted(centred, lags[:, None, None]) * hann) * passed
        norms = np.sqrt((np.abs(patterns) ** 2).sum(axis=(1, 2), keepdims=True)) + 1e-300
        filters = (np.fft.irfft(patterns / norms * passed, n) * hann).reshape(len(lags), -1)
        reluctance = 2e-4 * float(filters[steps] @ centred.ravel())
        filters -= filters[steps].copy()
        # Neighbouring lags' filters are much alike, so a few dot products give every score.
        strengths, mixes = np.linalg.eigh(filters @ filters.T)
        mixes = mixes[:, strengths >= 2e-5 * strengths[-1]].T
        basis = (mixes @ filters).reshape(-1, channels, n).swapaxes(0, 1)
        tables = background[:, None], basis, mixes, filters @ centred.ravel()
        arrays: list[Any] = [np.ascontiguousarray(table, np.float32) for table in tables]
        self.matched = LagFilter(*arrays)._replace(reluctance=reluctance)

    def __call__(self, raw: NDArray[Any]) -> NDArray[np.float32]:
        lags = np.empty(raw.shape[1], np.float32)
        find_lags(Records.of(raw), self.matched, 0, lags)
        return lags
