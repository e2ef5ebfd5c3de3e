"""The forward FFT of 16 windowed lines at once.

A library FFT spends most of its time moving lines into and out of SIMD lanes, and cannot skip
the depths that nobody wants. Here the lines stay in lanes from interpolation to output. This is
decimation in frequency, in place: sample i has its real lanes at `2 i LANES` and its imaginary
lanes after them. A length with a large prime factor goes to pocketfft instead.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import rocket_fft
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.oct.lanes import LANES, borrowed, load, splat, store

_CELL = 2 * LANES
_LARGEST_RADIX = 61


class FftPlan(NamedTuple):
    radices: NDArray[np.int64]
    """Of each pass but the last. Empty where the library does the transform."""
    last_radix: int
    """The last pass is `frequency`, which computes one output at a time."""
    twiddles: NDArray[np.complex64]
    cells: NDArray[np.int64]
    """By frequency: the first of the cells that the last pass reads."""
    turns: NDArray[np.int64]
    """By frequency: the step through `twiddles` in the last pass."""


@lru_cache(maxsize=16)
def fft_plan(n: int) -> FftPlan:
    radices, rest = [], n
    for radix in (8, 4, 2, *range(3, _LARGEST_RADIX + 1, 2)):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    frequencies = np.arange(n)
    twiddles = np.exp(-2j * np.pi * frequencies / n).astype(np.complex64)
    if rest > 1:
        return FftPlan(np.zeros(0, np.int64), 1, twiddles, frequencies, frequencies)
    last = radices.pop() if len(radices) > 1 and radices[-1] != 8 else 1
    cells = np.tile(np.arange(0, n, last).reshape(radices).T.ravel(), last)
    turns = frequencies - frequencies % (n // last)
    return FftPlan(np.array(radices, np.int64), last, twiddles, cells, turns)


@inline
def _get(work: Any, cell: int) -> Any:
    return load(work, cell * _CELL), load(work, cell * _CELL + LANES)


@inline
def put(work: Any, cell: int, a: Any) -> None:
    store(work, cell * _CELL, a[0])
    store(work, cell * _CELL + LANES, a[1])


@inline
def times(a: Any, factor: Any) -> Any:
    real, imag = splat(factor.real), splat(factor.imag)
    return a[0] * real - a[1] * imag, a[0] * imag + a[1] * real


@inline
def _dft2(a: Any, b: Any) -> Any:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inline
def _dft4(a: Any, b: Any, c: Any, d: Any) -> Any:
    even, even_difference = _dft2(a, c)
    odd, odd_difference = _dft2(b, d)
    y0, y2 = _dft2(even, odd)
    y1, y3 = _dft2(even_difference, (odd_difference[1], splat(-0.0) - odd_difference[0]))
    return y0, y1, y2, y3


@inline
def _dft8(x: Any) -> Any:
    e = _dft4(x[0], x[2], x[4], x[6])
    o = _dft4(x[1], x[3], x[5], x[7])
    h = splat(0.5**0.5)
    y0, y4 = _dft2(e[0], o[0])
    y1, y5 = _dft2(e[1], ((o[1][0] + o[1][1]) * h, (o[1][1] - o[1][0]) * h))
    y2, y6 = _dft2(e[2], (o[2][1], splat(-0.0) - o[2][0]))
    y7, y3 = _dft2(e[3], ((o[3][0] - o[3][1]) * h, (o[3][0] + o[3][1]) * h))
    return y0, y1, y2, y3, y4, y5, y6, y7


@inline
def _put8(work: Any, at: int, step: int, y: Any, twiddles: Any, turn: int) -> None:
    put(work, at, y[0])
    for k in range(1, 8):
        put(work, at + k * step, times(y[k], twiddles[np.uint64(k * turn)]))


@inline
def _windowed(lines: Any, real: bool, window: Any, i: int) -> Any:
    factor = window[np.uint64(i)]
    if not real:
        return times(_get(lines, i), factor)
    value = load(lines, i * LANES)
    return value * splat(factor.real), value * splat(factor.imag)


@inline
def _dft(work: Any, at: int, step: int, radix: int, twiddles: Any, turn: int) -> Any:
    """One output of a short DFT, by its definition."""
    real, imag = _get(work, at)
    angle = 0
    for k in range(1, radix):
        angle += turn - (len(twiddles) if angle + turn >= len(twiddles) else 0)
        term = times(_get(work, at + k * step), twiddles[np.uint64(angle)])
        real, imag = real + term[0], imag + term[1]
    return real, imag


@inline
def _pass8(work: Any, start: int, stop: int, size: int, twiddles: Any) -> None:
    step, turn = size // 8, len(twiddles) // size
    for group in range(start, stop, size):
        for j in range(step):
            at = group + j
            x = (
                _get(work, at),
                _get(work, at + step),
                _get(work, at + 2 * step),
                _get(work, at + 3 * step),
                _get(work, at + 4 * step),
                _get(work, at + 5 * step),
                _get(work, at + 6 * step),
                _get(work, at + 7 * step),
            )
            _put8(work, at, step, _dft8(x), twiddles, j * turn)


@inline
def _pass(work: Any, start: int, stop: int, size: int, radix: int, twiddles: Any) -> None:
    n = len(twiddles)
    step, turn, root = size // radix, n // size, n // radix
    for group in range(start, stop, size):
        for j in range(step):
            for k in range(radix):
                put(work, n + k, _get(work, group + j + k * step))
            for k in range(radix):
                y = _dft(work, n, 1, radix, twiddles, k * root)
                put(work, group + j + k * step, times(y, twiddles[np.uint64(j * k * turn)]))


@inline
def _library(work: Any, n: int) -> None:
    values = np.empty((n, LANES), np.complex64)
    for i in range(n):
        for lane in range(LANES):
            values[i, lane] = complex(work[i * _CELL + lane], work[i * _CELL + LANES + lane])
    rocket_fft.c2c(values, values, np.zeros(1, np.int64), True, 1.0, 1)
    for i in range(n):
        for lane in range(LANES):
            work[i * _CELL + lane] = values[i, lane].real
            work[i * _CELL + LANES + lane] = values[i, lane].imag


def work_size(n: int) -> int:
    """The floats that `begin` needs."""
    return (n + _LARGEST_RADIX) * _CELL


@kernel
def begin(lines: Any, real: bool, window: Any, radices: Any, twiddles: Any, work: Any) -> None:
    """All passes but the last of the FFT of `lines * window`, into `work`."""
    lines, window, twiddles, work = borrowed((lines, window, twiddles, work))
    n = len(twiddles)
    fused = len(radices) > 0 and radices[0] == 8
    block = n // 8 if fused else n
    if fused:
        for j in range(block):
            x = (
                _windowed(lines, real, window, j),
                _windowed(lines, real, window, j + block),
                _windowed(lines, real, window, j + 2 * block),
                _windowed(lines, real, window, j + 3 * block),
                _windowed(lines, real, window, j + 4 * block),
                _windowed(lines, real, window, j + 5 * block),
                _windowed(lines, real, window, j + 6 * block),
                _windowed(lines, real, window, j + 7 * block),
            )
            _put8(work, j, block, _dft8(x), twiddles, j)
    else:
        for j in range(n):
            put(work, j, _windowed(lines, real, window, j))
    if len(radices) == 0:
        _library(work, n)
    for start in range(0, n, block):  # one block at a time stays in the nearest cache
        size = block
        for index in range(int(fused), len(radices)):
            if radices[index] == 8:
                _pass8(work, start, start + block, size, twiddles)
            else:
                _pass(work, start, start + block, size, radices[index], twiddles)
            size //= radices[index]


@inline
def frequency(work: Any, plan: Any, k: int) -> Any:
    """Output `k` of the FFT that `begin` left in `work`."""
    at = np.uint64(k)
    if plan.last_radix == 4 and plan.turns[at] == 0:  # a quarter of 2048 depths, as PS-OCT wants
        cell = plan.cells[at]
        cells = _get(work, cell), _get(work, cell + 1), _get(work, cell + 2), _get(work, cell + 3)
        return _dft4(*cells)[0]
    return _dft(work, plan.cells[at], 1, plan.last_radix, plan.twiddles, plan.turns[at])
