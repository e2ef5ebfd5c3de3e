"""The one pass from raw records to depth profiles, 16 A-lines at a time."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.oct import fft
from stokesd.processing.oct.lanes import LANES, borrowed, load, splat, store, transpose
from stokesd.processing.oct.records import Records, read_record

_kept = threading.local()


class Tables(NamedTuple):
    """Everything that is the same for all A-lines."""

    background: NDArray[np.float32]
    """`(channel, term, n)`, as `read_record` takes it."""
    first: NDArray[np.int64]
    weights: NDArray[np.float32]
    """With `first`, the interpolation table: `(n, tap, real or both parts)`."""
    windows: NDArray[np.complex64]
    """`(channel, state, n)`: each gives one profile of its channel."""
    gains: NDArray[np.complex64]
    """`(channel, state, z)`: multiplies the profile."""
    visits: int = 1
    """2 if the states come on alternate records, 1 if they share one."""
    turn_per_bin: float = 0.0
    turn_per_state: float = 0.0
    """The phase that a lag of one sample adds; zero where lags are not corrected."""


@inline
def _resample(lines: Any, first: Any, weights: Any, out: Any) -> None:
    n, taps, parts = weights.shape
    for i in range(n):
        at = first[i] * LANES
        real = imag = splat(0.0)
        if parts == 1:
            for tap in range(taps):
                real += load(lines, at + tap * LANES) * splat(weights[i, tap, 0])
            store(out, i * LANES, real)
        else:
            for tap in range(taps):
                value = load(lines, at + tap * LANES)
                real += value * splat(weights[i, tap, 0])
                imag += value * splat(weights[i, tap, 1])
            fft.put(out, i, (real, imag))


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


@inline
def _resample_block(
    records: Any, tables: Any, lags: Any, rows: Any, channel: int, scratch: Any
) -> None:
    """Leave the resampled fringes of the 16 `rows` in `scratch.lines`."""
    pitch = (len(tables.first) // LANES + 1) * LANES
    for lane in range(LANES):
        read_record(
            records.data[channel, rows[lane]],
            records.kind,
            lags[rows[lane]],
            tables.background[channel],
            scratch.lines[lane * pitch : (lane + 1) * pitch],
        )
    for i in range(0, pitch, LANES):
        transpose(scratch.lines, i, pitch, scratch.work, i * LANES, LANES)
    _resample(scratch.work, tables.first, tables.weights, scratch.lines)


@inline
def _phasors(lags: Any, rows: Any, turn: float, spare: Any) -> Any:
    """What undoes the phase of the fraction of a sample that `read_record` leaves."""
    for lane in range(LANES):
        lag = lags[rows[lane]]
        angle = np.float32(turn) * (np.rint(lag) - lag)
        spare[lane], spare[LANES + lane] = np.cos(angle), np.sin(angle)
    return load(spare, 0), load(spare, LANES)


@inline
def _product(a: Any, b: Any) -> Any:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@kernel
def _transform(
    records: Any, tables: Any, plan: Any, lags: Any, span: Any, scratch: Any, out: Any
) -> None:
    records, tables, plan, lags, scratch, out = borrowed(
        (records, tables, plan, lags, scratch, out)
    )
    work, lines, staged, spare = scratch
    channels, states, depths = tables.gains.shape
    decibels = out.shape[1] == depths
    real_lines = tables.weights.shape[2] == 1
    rows = np.empty(LANES, np.int64)
    for x in range(span[0], span[1], LANES):
        count = min(LANES, span[1] - x)
        for element in range(channels * states):
            channel, state = divmod(element, states)
            if state < tables.visits:
                for lane in range(LANES):
                    rows[lane] = (x + min(lane, count - 1)) * tables.visits + state
                _resample_block(records, tables, lags, rows, channel, scratch)
            fft.begin(
                lines, real_lines, tables.windows[channel, state], plan.radices, plan.twiddles, work
            )
            if decibels:
                for z in range(depths):
                    real, imag = fft.frequency(work, plan, z)
                    store(staged, z * LANES, real * real + imag * imag)
                _to_decibels(staged[: depths * LANES])
                continue
            turn = step = splat(1.0), splat(0.0)
            if tables.turn_per_bin:
                turn = _phasors(lags, rows, state * tables.turn_per_state, spare)
                step = _phasors(lags, rows, tables.turn_per_bin, spare)
            gains = tables.gains[channel, state]
            for z in range(depths):
                real, imag = _product(fft.frequency(work, plan, z), fft.times(turn, gains[z]))
                turn = _product(turn, step)
                at = (z * channels * states + element) * 2 * LANES
                store(staged, at, real)
                store(staged, at + LANES, imag)
        _write(staged, out, x, count)


def split(weights: NDArray[Any]) -> NDArray[np.float32]:
    """Interpolation weights as `Tables` holds them."""
    single = weights.astype(np.complex64 if np.iscomplexobj(weights) else np.float32)
    return single.view(np.float32).reshape(*weights.shape, -1)


class _Scratch(NamedTuple):
    work: NDArray[np.float32]
    lines: NDArray[np.float32]
    staged: NDArray[np.float32]
    spare: NDArray[np.float32]


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that begins on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def _scratch(n: int, width: int) -> _Scratch:
    """This thread's scratch memory, kept between calls."""
    sizes = fft.work_size(n), fft.work_size(n), width * LANES, 2 * LANES
    if getattr(_kept, "sizes", None) != sizes:
        _kept.scratch = _Scratch(*(aligned((size,), np.float32) for size in sizes))
        _kept.sizes = sizes
    scratch: _Scratch = _kept.scratch
    return scratch


def transform(
    records: Records,
    tables: Tables,
    lags: NDArray[np.float32],
    out: NDArray[Any],
    start: int,
    stop: int,
) -> None:
    """Fill `out[start:stop]`: complex64 `(x, z, channel, state)`, or float32 `(x, z)` in dB."""
    n = len(tables.first)
    rows = out.reshape(len(out), -1).view(np.float32)
    scratch = _scratch(n, rows.shape[1])
    _transform(records, tables, fft.fft_plan(n), lags, (start, stop), scratch, rows)
