"""The one pass from raw records to depth profiles, with one A-line in each lane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.buffers import scratch
from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import (
    Pointer,
    borrowed,
    get,
    pointer,
    prefetch,
    put,
    shift,
    transpose,
)
from stokesd.processing.lanes import WIDTH, Lanes, dot, full, octave, pair, where
from stokesd.processing.oct import fft
from stokesd.processing.oct.jitter import LagFilter, find_lags
from stokesd.processing.oct.records import Records, read_record
from stokesd.processing.threads import over_rows

_SAMPLES_WORTH_A_THREAD = 2**19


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
    matched: LagFilter = LagFilter()
    turn_per_bin: float = 0.0
    turn_per_state: float = 0.0
    """The phase that a lag of one sample adds; zero where lags are not corrected."""


@inline
def _interpolate(
    lines: Pointer, first: Any, weights: Any, out: Pointer, taps: int, parts: int
) -> None:
    table = pointer(weights.ctypes.data)
    for i in range(len(first)):
        samples, own = shift(lines, first[i] * WIDTH), shift(table, i * taps * parts)
        for part in range(parts):
            total = full(0)
            for tap in range(taps):
                total = total + get(samples, tap) * own[tap * parts + part]
            put(out, i * parts + part, total)


@inline
def _resample(lines: Pointer, first: Any, weights: Any, out: Pointer) -> None:
    """Loops of a known length are unrolled."""
    _, taps, parts = weights.shape
    if (taps, parts) == (6, 2):
        _interpolate(lines, first, weights, out, 6, 2)
    elif (taps, parts) == (4, 1):
        _interpolate(lines, first, weights, out, 4, 1)
    elif (taps, parts) == (2, 1):
        _interpolate(lines, first, weights, out, 2, 1)
    else:
        _interpolate(lines, first, weights, out, taps, parts)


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
    records: Any, tables: Any, lags: Any, rows: Any, channel: int, lines: Any, work: Pointer
) -> None:
    """Leave the resampled fringes of `rows` in `lines`."""
    pitch = (len(tables.first) // WIDTH + 1) * WIDTH
    for lane in range(WIDTH):
        read_record(
            records.data[channel, rows[lane]],
            records.kind,
            lags[lane],
            tables.background[channel],
            lines[lane * pitch : (lane + 1) * pitch],
        )
    for i in range(0, pitch, WIDTH):
        transpose(shift(pointer(lines.ctypes.data), i), pitch, shift(work, i * WIDTH), WIDTH)
    _resample(work, tables.first, tables.weights, pointer(lines.ctypes.data))


@inline
def _phasors(lags: Any, turn: float, spare: Pointer) -> Lanes:
    """What undoes the phase of the fraction of a sample that `read_record` leaves."""
    for lane in range(WIDTH):
        angle = np.float32(turn) * (np.rint(lags[lane]) - lags[lane])
        spare[lane], spare[WIDTH + lane] = np.cos(angle), np.sin(angle)
    return fft.get_cell(spare, 0)


@kernel
def _transform(
    records: Any, tables: Any, plan: Any, span: Any, memory: Any, ends: Any, out: Any
) -> None:
    records, tables, plan, memory = borrowed((records, tables, plan, memory))
    work, lines = pointer(memory.ctypes.data), memory[ends[0] : ends[1]]
    staged, spare = shift(work, ends[1]), shift(work, ends[2])
    channels, states, depths = tables.gains.shape
    real = tables.weights.shape[2] == 1
    rows, lags = np.empty(WIDTH, np.int64), np.empty(WIDTH, np.float32)
    found = np.zeros(WIDTH * tables.visits, np.float32)
    # While one block's depths are worked out, the next block's records are fetched from memory.
    ahead = len(found) * records.data.shape[2] // 4 // states
    for x in range(span[0], span[1], WIDTH):
        count, first = min(WIDTH, span[1] - x), x * tables.visits
        if len(tables.matched.basis):
            find_lags(records, tables.matched, first, found[: count * tables.visits])
        for element in range(channels * states):
            channel, state = divmod(element, states)
            if state < tables.visits:
                for lane in range(WIDTH):
                    row = min(lane, count - 1) * tables.visits + state
                    rows[lane], lags[lane] = first + row, found[row]
                _resample_block(records, tables, lags, rows, channel, lines, work)
            fft.begin(pointer(lines.ctypes.data), real, tables.windows[channel, state], plan, work)
            upcoming = shift(
                pointer(records.data[channel, first].ctypes.data), (states + state) * ahead
            )
            pace = ahead // depths
            if out.shape[1] == depths:
                for z in range(depths):
                    prefetch(shift(upcoming, z * pace))
                    value = fft.frequency(work, plan, z)
                    put(staged, z, _decibels(dot(value, value)))
                continue
            turn = step = pair(full(1), full(0))
            if tables.turn_per_bin:
                turn = _phasors(lags, state * tables.turn_per_state, spare)
                step = _phasors(lags, tables.turn_per_bin, spare)
            gains = tables.gains[channel, state]
            for z in range(depths):
                prefetch(shift(upcoming, z * pace))
                value = fft.frequency(work, plan, z) * (turn * fft.entry(gains, z))
                fft.put_cell(staged, z * channels * states + element, value)
                turn = turn * step
        _write(staged, out, x, count)


def split(weights: NDArray[Any]) -> NDArray[np.float32]:
    """Interpolation weights as `Tables` holds them."""
    single = weights.astype(np.complex64 if np.iscomplexobj(weights) else np.float32)
    return single.view(np.float32).reshape(*weights.shape, -1)


def transform(records: Records, tables: Tables, out: NDArray[Any], threads: int | None) -> None:
    """Fill `out`: complex64 `(x, z, channel, state)`, or float32 `(x, z)` in dB."""
    channels, states, n = tables.windows.shape
    rows = out.reshape(len(out), out.size // (len(out) or 1)).view(np.float32)
    plan, lines_at = fft.fft_plan(n), fft.work_size(n)
    # Half a page apart, the first pass's reads and writes do not compete for the same cache sets.
    lines_at += (512 - lines_at) % 1024
    staged_at = lines_at + 2 * (n + WIDTH) * WIDTH
    ends = lines_at, staged_at, staged_at + rows.shape[1] * WIDTH

    def work(start: int, stop: int) -> None:
        _transform(records, tables, plan, (start, stop), scratch(ends[2] + 2 * WIDTH), ends, rows)

    least = _SAMPLES_WORTH_A_THREAD // (channels * states * n) + 1
    over_rows(work, len(out), threads, grain=WIDTH, least=least)
