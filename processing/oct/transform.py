"""The one pass from raw records to depth profiles, with one A-line in each lane."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import Pointer, borrowed, get, pointer, put, shift, transpose
from stokesd.processing.lanes import WIDTH, Lanes, dot, full, octave, pair, where
from stokesd.processing.oct import fft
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
def _resample(lines: Pointer, first: Any, weights: Any, out: Pointer) -> None:
    n, taps, parts = weights.shape
    for i in range(n):
        real = imag = full(0)
        if parts == 1:
            for tap in range(taps):
                real = real + get(lines, first[i] + tap) * weights[i, tap, 0]
            put(out, i, real)
        else:
            for tap in range(taps):
                value = get(lines, first[i] + tap)
                real, imag = real + value * weights[i, tap, 0], imag + value * weights[i, tap, 1]
            fft.put_cell(out, i, pair(real, imag))


@inline
def _decibels(power: Lanes) -> Lanes:
    """NaN for no power. The logarithm is 2 artanh(s), about the middle of the octave."""
    parts = octave(power)
    s = (parts.real - 2**0.5) / (parts.real + 2**0.5)
    level = 3.0103 * (parts.imag + 0.5) + 8.68589 * s * (1 + s * s * (1 / 3 + s * s * 0.2043))
    return where((power > 1.2e-38) & (power < np.inf), level, np.nan)


@inline
def _write(staged: Pointer, out: Any, x: int, count: int) -> None:
    width = out.shape[1]
    rows = shift(pointer(out.ctypes.data), x * width)
    tiled = width - width % WIDTH if count == WIDTH else 0
    for i in range(0, tiled, WIDTH):
        transpose(shift(staged, i * WIDTH), WIDTH, shift(rows, i), width)
    for lane in range(count):
        for i in range(tiled, width):
            rows[lane * width + i] = staged[i * WIDTH + lane]


@inline
def _resample_block(
    records: Any, tables: Any, lags: Any, rows: Any, channel: int, scratch: Any
) -> None:
    """Leave the resampled fringes of `rows` in `scratch.lines`."""
    pitch = (len(tables.first) // WIDTH + 1) * WIDTH
    for lane in range(WIDTH):
        read_record(
            records.data[channel, rows[lane]],
            records.kind,
            lags[rows[lane]],
            tables.background[channel],
            scratch.lines[lane * pitch : (lane + 1) * pitch],
        )
    lines, work = pointer(scratch.lines.ctypes.data), pointer(scratch.work.ctypes.data)
    for i in range(0, pitch, WIDTH):
        transpose(shift(lines, i), pitch, shift(work, i * WIDTH), WIDTH)
    _resample(work, tables.first, tables.weights, lines)


@inline
def _phasors(lags: Any, rows: Any, turn: float, spare: Pointer) -> Lanes:
    """What undoes the phase of the fraction of a sample that `read_record` leaves."""
    for lane in range(WIDTH):
        lag = lags[rows[lane]]
        angle = np.float32(turn) * (np.rint(lag) - lag)
        spare[lane], spare[WIDTH + lane] = np.cos(angle), np.sin(angle)
    return fft.get_cell(spare, 0)


@kernel
def _transform(
    records: Any, tables: Any, plan: Any, lags: Any, span: Any, scratch: Any, out: Any
) -> None:
    records, tables, plan, lags, scratch = borrowed((records, tables, plan, lags, scratch))
    work, lines = pointer(scratch.work.ctypes.data), pointer(scratch.lines.ctypes.data)
    staged, spare = pointer(scratch.staged.ctypes.data), pointer(scratch.spare.ctypes.data)
    channels, states, depths = tables.gains.shape
    real = tables.weights.shape[2] == 1
    rows = np.empty(WIDTH, np.int64)
    for x in range(span[0], span[1], WIDTH):
        count = min(WIDTH, span[1] - x)
        for element in range(channels * states):
            channel, state = divmod(element, states)
            if state < tables.visits:
                for lane in range(WIDTH):
                    rows[lane] = (x + min(lane, count - 1)) * tables.visits + state
                _resample_block(records, tables, lags, rows, channel, scratch)
            fft.begin(lines, real, tables.windows[channel, state], plan, work)
            if out.shape[1] == depths:
                for z in range(depths):
                    value = fft.frequency(work, plan, z)
                    put(staged, z, _decibels(dot(value, value)))
                continue
            turn = step = pair(full(1), full(0))
            if tables.turn_per_bin:
                turn = _phasors(lags, rows, state * tables.turn_per_state, spare)
                step = _phasors(lags, rows, tables.turn_per_bin, spare)
            gains = tables.gains[channel, state]
            for z in range(depths):
                value = fft.frequency(work, plan, z) * (turn * fft.entry(gains, z))
                fft.put_cell(staged, z * channels * states + element, value)
                turn = turn * step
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
    sizes = fft.work_size(n), 2 * (n + WIDTH) * WIDTH, width * WIDTH, 2 * WIDTH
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
