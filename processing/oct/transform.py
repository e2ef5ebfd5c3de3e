"""The one pass from raw records to depth profiles, 16 A-lines at a time."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.oct import fft
from stokesd.processing.oct.lanes import LANES, load, splat, store, transpose

_DTYPES = (np.dtype(np.uint16), np.dtype(np.int16), np.dtype(np.float32))
_scratch = threading.local()


class Tables(NamedTuple):
    """Everything that is the same for all A-lines."""

    backgrounds: NDArray[np.float32]
    """`(variant, channel, n)`: what is subtracted."""
    first: NDArray[np.int64]
    weights: NDArray[np.float32]
    """With `first`, the interpolation table."""
    windows: NDArray[np.complex64]
    """`(channel, state, n)`: each gives one profile of its channel."""
    gains: NDArray[np.complex64]
    """`(channel, state, z)`: multiplies the profile."""


class Alignment(NamedTuple):
    """What undoes each A-line's trigger jitter."""

    shifts: NDArray[np.int64]
    """Sample i is read from `i + shift`."""
    variants: NDArray[np.int64]
    """Which background to subtract."""
    turns: NDArray[np.complex64]
    """Multiplies the second state."""


class Records(NamedTuple):
    """`(channel, x, n)` samples as bytes, so that one compiled kernel serves every type."""

    data: NDArray[np.uint8]
    kind: int

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Records":
        if samples.dtype.kind not in "uif":
            raise ValueError(f"spectra must be integers or real numbers, not {samples.dtype}")
        dtype = samples.dtype if samples.dtype in _DTYPES else _DTYPES[-1]
        data = np.require(samples, dtype, "CA").view(np.uint8)
        data.flags.writeable = False
        return cls(data, _DTYPES.index(dtype))


@inline
def _subtract(samples: Any, background: Any, row: Any) -> None:
    for i in range(len(row)):
        row[i] = np.float32(samples[i]) - background[i]


@kernel
def read_record(record: Any, kind: int, shift: int, background: Any, row: Any) -> None:
    """`row[i] = record[i + shift] - background[i]`, and zero beyond the record."""
    n = len(background)
    start, stop = max(0, -shift), min(n, n - shift)
    for i in range(start):
        row[i] = 0
    for i in range(stop, len(row)):
        row[i] = 0
    if kind == 0:
        _subtract(record.view(np.uint16)[start + shift :], background[start:], row[start:stop])
    elif kind == 1:
        _subtract(record.view(np.int16)[start + shift :], background[start:], row[start:stop])
    else:
        _subtract(record.view(np.float32)[start + shift :], background[start:], row[start:stop])


@inline
def _resample(lines: Any, first: Any, weights: Any, out: Any) -> None:
    n, taps = weights.shape
    for i in range(n):
        at = first[i] * LANES
        even = odd = splat(0.0)
        for pair in range(taps // 2):
            tap = 2 * pair
            even += load(lines, at + tap * LANES) * splat(weights[i, tap])
            odd += load(lines, at + (tap + 1) * LANES) * splat(weights[i, tap + 1])
        store(out, i * LANES, even + odd)


@inline
def _to_decibels(power: Any) -> None:
    """In place; NaN for no power. A call to `log` would stop vectorisation."""
    bits = power.view(np.int32)
    for i in range(len(power)):
        reduced = np.int32(bits[i] - np.int32(0x3F3504F3))  # the bits of sqrt(1 / 2)
        exponent = np.float32(np.int32(reduced >> np.int32(23)))
        fraction = np.int32((reduced & np.int32(0x7FFFFF)) + np.int32(0x3F3504F3))
        mantissa = np.int32(fraction).view(np.float32)
        s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
        series = s * (np.float32(1) + s * s * (np.float32(1 / 3) + s * s * np.float32(0.2043)))
        decibels = np.float32(3.0103) * exponent + np.float32(8.6858896) * series
        usable = (power[i] > np.float32(1.2e-38)) & (power[i] < np.float32(np.inf))
        power[i] = decibels if usable else np.float32(np.nan)


@inline
def _write(staged: Any, out: Any, x: int, count: int) -> None:
    width = out.shape[1]
    tiled = width - width % LANES if count == LANES else 0
    for i in range(0, tiled, LANES):
        transpose(staged, i * LANES, LANES, out, x * width + i, width)
    for lane in range(count):
        for i in range(tiled, width):
            out[x + lane, i] = staged[i * LANES + lane]


@kernel
def _transform(
    records: Any, tables: Any, plan: Any, alignment: Any, span: Any, scratch: Any, out: Any
) -> None:
    work, lines, staged, turns = scratch
    channels, states, depths = tables.gains.shape
    n = len(tables.first)
    pitch = (n // LANES + 1) * LANES
    decibels = out.shape[1] == depths
    for x in range(span[0], span[1], LANES):
        count = min(LANES, span[1] - x)
        for lane in range(count):
            turns[lane] = alignment.turns[x + lane].real
            turns[LANES + lane] = alignment.turns[x + lane].imag
        turn = load(turns, 0), load(turns, LANES)
        for channel in range(channels):
            for lane in range(LANES):
                line = x + min(lane, count - 1)
                read_record(
                    records.data[channel, line],
                    records.kind,
                    alignment.shifts[line],
                    tables.backgrounds[alignment.variants[line], channel],
                    lines[lane * pitch : (lane + 1) * pitch],
                )
            for i in range(0, pitch, LANES):
                transpose(lines, i, pitch, work, i * LANES, LANES)
            _resample(work, tables.first, tables.weights, lines)
            for state in range(states):
                fft.begin(lines, tables.windows[channel, state], plan.radices, plan.twiddles, work)
                for z in range(depths):
                    real, imag = fft.frequency(work, plan, z)
                    if decibels:
                        store(staged, z * LANES, real * real + imag * imag)
                        continue
                    real, imag = fft.times((real, imag), tables.gains[channel, state, z])
                    if state == 1:
                        real, imag = (
                            real * turn[0] - imag * turn[1],
                            real * turn[1] + imag * turn[0],
                        )
                    at = ((z * channels + channel) * states + state) * 2 * LANES
                    store(staged, at, real)
                    store(staged, at + LANES, imag)
        if decibels:
            _to_decibels(staged[: depths * LANES])
        _write(staged, out, x, count)


def _buffers(*sizes: int) -> tuple[NDArray[np.float32], ...]:
    """This thread's scratch memory, aligned to cache lines and kept between calls."""
    if getattr(_scratch, "sizes", None) != sizes:
        memory = np.zeros(sum(sizes) + LANES, np.float32)
        start = -memory.ctypes.data % 64 // 4
        _scratch.buffers = tuple(np.split(memory[start:], np.cumsum(sizes))[:-1])
        _scratch.sizes = sizes
    buffers: tuple[NDArray[np.float32], ...] = _scratch.buffers
    return buffers


def unaligned(lines: int) -> Alignment:
    zeros = np.zeros(lines, np.int64)
    return Alignment(zeros, zeros, np.ones(lines, np.complex64))


def transform(
    records: Records, tables: Tables, alignment: Alignment, out: NDArray[Any], start: int, stop: int
) -> None:
    """Fill `out[start:stop]`: complex64 `(x, z, channel, state)`, or float32 `(x, z)` in dB."""
    n = len(tables.first)
    rows = out.reshape(len(out), -1).view(np.float32)
    scratch = _buffers(fft.work_size(n), (n + LANES) * LANES, rows[0].size * LANES, 2 * LANES)
    _transform(records, tables, fft.fft_plan(n), alignment, (start, stop), scratch, rows)
