"""The forward FFT of several windowed lines at once, one in each lane.

A library FFT spends most of its time moving lines into and out of SIMD lanes, and cannot skip
the depths that nobody wants. Here the lines stay in lanes from interpolation to output. This is
decimation in frequency, in place, over cells that each hold one complex sample of every line.
A length with large prime factors becomes a convolution of a better length (Bluestein).
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import Pointer, borrowed, get, put, shift
from stokesd.processing.lanes import WIDTH, Lanes, full, pair

_LARGEST_RADIX = 37


class FftPlan(NamedTuple):
    radices: NDArray[np.int64]
    """Of each pass but the last: eights, then odd ones."""
    last_radix: int
    """The last pass is `_last_pass`, which computes one output at a time."""
    twiddles: NDArray[np.complex64]
    cells: NDArray[np.int64]
    """By frequency: the first of the cells that the last pass reads."""
    turns: NDArray[np.int64]
    """By frequency: the step through `twiddles` in the last pass."""
    chirps: NDArray[np.complex64]
    """The convolution's chirp, and its kernel's spectrum. Empty where there is no convolution."""


@lru_cache(maxsize=16)
def fft_plan(n: int) -> FftPlan:
    """For the frequencies below `n // 2`."""
    radices, rest = [], n
    for radix in (8, *range(3, _LARGEST_RADIX + 1, 2), 4, 2):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    if rest > 1:
        return _convolution_plan(n)
    frequencies = np.arange(n)
    twiddles = np.exp(-2j * np.pi * frequencies / n).astype(np.complex64)
    last = radices.pop() if radices[-1] != 8 else 1
    radices = radices or [1]
    cells = np.tile(np.arange(0, n, last).reshape(radices).T.ravel(), last)
    turns = frequencies - frequencies % (n // last)
    no_chirps = np.empty((0, 0), np.complex64)
    return FftPlan(np.array(radices, np.int64), last, twiddles, cells, turns, no_chirps)


def _convolution_plan(n: int) -> FftPlan:
    size = min(odd << ((n + n // 2) // odd).bit_length() for odd in (1, 3, 5, 7))
    index = np.arange(size)
    lag = np.where(index < n // 2, index, index - size)
    chirp, other = (np.exp(-1j * np.pi / n * (at**2 % (2 * n))) for at in (index, lag))
    chirps = np.array([chirp, np.fft.fft(other.conj()) / size], np.complex64)
    return fft_plan(size)._replace(chirps=chirps)


def work_size(n: int) -> int:
    """The floats that `begin` needs."""
    plan = fft_plan(n)
    return (len(plan.twiddles) * (2 if len(plan.chirps) else 1) + _LARGEST_RADIX) * 2 * WIDTH


@inline
def get_cell(start: Pointer, cell: int) -> Lanes:
    return pair(get(start, 2 * cell), get(start, 2 * cell + 1))


@inline
def put_cell(start: Pointer, cell: int, value: Lanes) -> None:
    put(start, 2 * cell, value.real)
    put(start, 2 * cell + 1, value.imag)


@inline
def entry(table: Any, i: int) -> Lanes:
    """A complex number in every lane."""
    value = table[np.uint64(i)]
    return pair(full(value.real), full(value.imag))


@inline
def _by_minus_i(a: Lanes) -> Lanes:
    return pair(a.imag, -1 * a.real)


@inline
def _dft4(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Any:
    even, odd, turned = a + c, b + d, _by_minus_i(b - d)
    return even + odd, a - c + turned, even - odd, a - c - turned


@inline
def _butterfly8(x: Any, work: Pointer, at: int, step: int, twiddles: Any, turn: int) -> None:
    e0, e1, e2, e3 = _dft4(x[0], x[2], x[4], x[6])
    o0, o1, o2, o3 = _dft4(x[1], x[3], x[5], x[7])
    o1, o2, o3 = (
        (o1 + _by_minus_i(o1)) * 0.5**0.5,
        _by_minus_i(o2),
        (_by_minus_i(o3) - o3) * 0.5**0.5,
    )
    y = e0 + o0, e1 + o1, e2 + o2, e3 + o3, e0 - o0, e1 - o1, e2 - o2, e3 - o3
    put_cell(work, at, y[0])
    for k in range(1, 8):
        put_cell(work, at + k * step, y[k] * entry(twiddles, k * turn))


@inline
def _windowed(lines: Pointer, real: bool, window: Any, i: int) -> Lanes:
    return get(lines, i) * entry(window, i) if real else get_cell(lines, i) * entry(window, i)


@inline
def _dft(work: Pointer, at: int, radix: int, twiddles: Any, turn: int) -> Lanes:
    """One output of a short DFT of neighbouring cells, by its definition."""
    total = get_cell(work, at)
    if turn == 0 and radix == 4:  # All that the lowest quarter of 2048 frequencies needs.
        return total + get_cell(work, at + 1) + (get_cell(work, at + 2) + get_cell(work, at + 3))
    angle = 0
    for k in range(1, radix):
        angle += turn - (len(twiddles) if angle + turn >= len(twiddles) else 0)
        total = total + get_cell(work, at + k) * entry(twiddles, angle)
    return total


@inline
def _pass8(work: Pointer, start: int, stop: int, size: int, twiddles: Any) -> None:
    step, turn = size // 8, len(twiddles) // size
    for group in range(start, stop, size):
        for j in range(step):
            at = group + j
            x = (
                get_cell(work, at),
                get_cell(work, at + step),
                get_cell(work, at + 2 * step),
                get_cell(work, at + 3 * step),
                get_cell(work, at + 4 * step),
                get_cell(work, at + 5 * step),
                get_cell(work, at + 6 * step),
                get_cell(work, at + 7 * step),
            )
            _butterfly8(x, work, at, step, twiddles, j * turn)


@inline
def _odd_pass(work: Pointer, start: int, stop: int, size: int, radix: int, twiddles: Any) -> None:
    """Inputs k and -k meet the same cosine and opposite sines, and so do outputs."""
    n, half = len(twiddles), radix // 2
    step, turn, root = size // radix, n // size, n // radix
    for group in range(start, stop, size):
        for j in range(step):
            at = group + j
            first = total = get_cell(work, at)
            for k in range(1, half + 1):
                a, b = get_cell(work, at + k * step), get_cell(work, at + (radix - k) * step)
                put_cell(work, n + k, a + b)
                put_cell(work, n + half + k, a - b)
                total = total + (a + b)
            put_cell(work, at, total)
            for k in range(1, half + 1):
                even, odd, angle = first, pair(full(0), 0), 0
                for i in range(1, half + 1):
                    angle += k - (radix if angle + k >= radix else 0)
                    unit = entry(twiddles, angle * root)
                    even = even + get_cell(work, n + i) * unit.real
                    odd = odd + get_cell(work, n + half + i) * unit.imag
                odd, other = _by_minus_i(odd), radix - k
                put_cell(work, at + k * step, (even - odd) * entry(twiddles, j * k * turn))
                put_cell(work, at + other * step, (even + odd) * entry(twiddles, j * other * turn))


@kernel
def _passes(lines: Pointer, real: bool, window: Any, plan: Any, work: Pointer) -> None:
    window, radices, twiddles = borrowed((window, plan.radices, plan.twiddles))
    n = len(twiddles)
    fused = radices[0] == 8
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
            _butterfly8(x, work, j, block, twiddles, j)
    else:
        for j in range(n):
            put_cell(work, j, _windowed(lines, real, window, j))
    for start in range(0, n, block):  # One block at a time stays in the nearest cache.
        size = block
        for index in range(int(fused), len(radices)):
            if radices[index] == 8:
                _pass8(work, start, start + block, size, twiddles)
            elif radices[index] == 5:  # A loop of a known length is unrolled.
                _odd_pass(work, start, start + block, size, 5, twiddles)
            else:
                _odd_pass(work, start, start + block, size, radices[index], twiddles)
            size //= radices[index]


@inline
def _last_pass(work: Pointer, plan: Any, k: int) -> Lanes:
    at = np.uint64(k)
    return _dft(work, plan.cells[at], plan.last_radix, plan.twiddles, plan.turns[at])


@inline
def begin(lines: Pointer, real: bool, window: Any, plan: Any, work: Pointer) -> None:
    """All passes but the last of the FFT of `lines * window`, into `work`."""
    size = len(plan.twiddles)
    spare = shift(work, (size + _LARGEST_RADIX) * 2 * WIDTH)
    if not len(plan.chirps):
        _passes(lines, real, window, plan, work)
    for stage in range(len(plan.chirps)):
        for j in range(size):
            if stage:
                put_cell(spare, j, _last_pass(work, plan, j))
            elif j < len(window):
                put_cell(spare, j, _windowed(lines, real, window, j))
            else:
                put_cell(spare, j, pair(full(0), 0))
        _passes(spare, bool(0), plan.chirps[stage], plan, work)  # A literal would compile it twice.


@inline
def frequency(work: Pointer, plan: Any, k: int) -> Lanes:
    """Output `k` of the FFT that `begin` left in `work`."""
    if len(plan.chirps):  # Read backward, a forward transform is the inverse.
        return _last_pass(work, plan, len(plan.twiddles) - k if k else 0) * entry(plan.chirps[0], k)
    return _last_pass(work, plan, k)
