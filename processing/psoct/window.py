"""Summing samples over the moving window, one A-line of one tile of depths at a time.

Nothing is ever subtracted from a sum, and every sum runs in one order. So dim tissue below a
bright surface stays accurate, and no bit of a result depends on where a block of A-lines began.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline
from stokesd.processing.lane_memory import (
    Pointer,
    get,
    pointer,
    put,
    shift,
    slide,
)
from stokesd.processing.lanes import WIDTH, Lanes, anywhere, full, where
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.solve import BLOCK, measured_power
from stokesd.processing.psoct.staging import BROKEN_PLANE, NO_LEVEL

AT_ONCE = 4
"""Windows that are summed together. They share most A-lines, and reading those is the cost."""

_TURNS = 0, 3, 15, 6, 9, 12, 18, 21, 24
"""Slots, by threes. The first nine tell whether a block is dark, as most of a B-scan is."""

_BRIGHT = 1e4  # a sample's power over its noise


@inline
def _added(total: Lanes, source: Pointer, stride: int) -> Lanes:
    """Nine sums at once, which keeps the adders busy."""
    return (
        total[0] + get(source, 0),
        total[1] + get(source, stride),
        total[2] + get(source, 2 * stride),
        total[3] + get(source, 3 * stride),
        total[4] + get(source, 4 * stride),
        total[5] + get(source, 5 * stride),
        total[6] + get(source, 6 * stride),
        total[7] + get(source, 7 * stride),
        total[8] + get(source, 8 * stride),
    )


@inline
def _zeros() -> Lanes:
    zero = full(0)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero


@inline
def _seven(a: Lanes, b: Lanes) -> Lanes:
    """The usual window's sum, in registers: a load that straddles two cache lines costs double."""
    near = (a + slide(a, b, 1)) + (slide(a, b, 2) + slide(a, b, 3))
    return near + ((slide(a, b, 4) + slide(a, b, 5)) + slide(a, b, 6))


@inline
def sum_depths(
    samples: Pointer,
    stride: int,
    field: Pointer,
    field_blocks: int,
    out: Pointer,
    blocks: int,
    plan: Plan,
) -> None:
    """Sum along z into one A-line of the ring. Each block ends with its own pixels' SNR, or NaN."""
    slots = plan.groups * at.GROUP + 1
    own = shift(field, plan.window_z // 2 + plan.separation // 2)
    for block in range(blocks):
        for group in range(plan.groups):
            source = shift(samples, (group * at.GROUP * stride + block) * WIDTH)
            first = block * slots + group * at.GROUP
            if plan.window_z == 7:
                for i in range(at.GROUP):
                    put(
                        out, first + i, _seven(get(source, i * stride), get(source, i * stride + 1))
                    )
                continue
            total = _zeros()
            for z in range(plan.window_z):
                total = _added(total, shift(source, z), stride)
            for i in range(at.GROUP):
                put(out, first + i, total[i])
        t = shift(samples, block * WIDTH + plan.window_z // 2)
        trace = (get(t, 0) + get(t, stride)) + (get(t, 2 * stride) + get(t, 3 * stride))
        noise = get(t, at.NOISE * stride)
        snr = where((noise > 0) & (trace < _BRIGHT * noise), trace / noise, _BRIGHT)
        put(out, (block + 1) * slots - 1, snr + get(own, BROKEN_PLANE * field_blocks + block))


@inline
def _weighed(totals: Lanes, value: Lanes, weights: Pointer) -> Lanes:
    """One slot of one A-line, added to each window."""
    a, b, c, d = totals
    return (
        a + value * weights[0],
        b + value * weights[1],
        c + value * weights[2],
        d + value * weights[3],
    )


@inline
def _sum_three(
    source: Pointer, starts: Any, weights: Pointer, lines: int, slot: int, out: Pointer, step: int
) -> None:
    """Three slots at a time, since twelve sums fit in the registers of any processor."""
    group, zero = slot // at.GROUP if (slot + 3) % at.GROUP == 0 else 0, full(0)
    first = second = third = zero, zero, zero, zero
    for line in range(lines):
        values, own = shift(source, starts[np.uint64(line)]), shift(weights, 3 * AT_ONCE * line)
        first = _weighed(first, get(values, slot), own)
        second = _weighed(second, get(values, slot + 1), own)
        third = _weighed(third, get(values, slot + 2), shift(own, group * AT_ONCE))
    for i in range(AT_ONCE):
        put(shift(out, i * step), slot, first[i])
        put(shift(out, i * step), slot + 1, second[i])
        put(shift(out, i * step), slot + 2, third[i])


@inline
def sum_lines(
    ring: Pointer,
    starts: NDArray[np.int64],
    weights: NDArray[np.float32],
    lines: int,
    rows: Pointer,
    row_floats: int,
    blocks: int,
    plan: Plan,
) -> None:
    """Sum the ring's A-lines, which begin at `starts`, into one row for each window."""
    slots, table = plan.groups * at.GROUP + 1, pointer(weights.ctypes.data)
    for block in range(blocks):
        source, out = shift(ring, block * slots * WIDTH), shift(rows, block * BLOCK)
        for turn in range(3 * plan.groups):
            if turn == 3:
                lit = False
                for i in range(AT_ONCE):
                    lit |= anywhere(measured_power(shift(out, i * row_floats), plan)[1])
                if not lit:
                    break
            _sum_three(source, starts, table, lines, _TURNS[turn], out, row_floats)


@inline
def weigh(
    weights: NDArray[np.float32],
    window: int,
    levels: NDArray[np.int64],
    lines: int,
    first: int,
    last: int,
    plan: Plan,
) -> None:
    """Bring A-lines `first` to `last` to one scale, and give the others no weight in `window`.

    An A-line has a weight for the last slot of each group: covariance, squared power and count.
    """
    degree = 2 if plan.separation == 0 or plan.norm_weighting else 4  # of a sample, in amplitude
    level = NO_LEVEL
    for line in range(first, last):
        level = max(level, levels[line])
    for line in range(lines):
        inside = first <= line < last
        weight = math.ldexp(1.0, degree * (levels[line] - level)) if inside else 0.0
        weights[line, 0, window], weights[line, 1, window] = weight, weight * weight
        weights[line, 2, window] = inside


@inline
def mark(
    ring: Pointer,
    starts: NDArray[np.int64],
    span: tuple[int, int, int],
    out: Pointer,
    blocks: int,
    plan: Plan,
) -> None:
    """Give summed blocks the window's size, and the mean SNR of its A-lines at their own depth.

    `span` is the window's first A-line in the ring, the pixels' own, and the one after its last.
    """
    first, own, last = span
    slots = plan.groups * at.GROUP + 1
    for block in range(blocks):
        states, snr = shift(ring, ((block + 1) * slots - 1) * WIDTH), full(0)
        for line in range(first, last):
            snr = snr + get(shift(states, starts[line]), 0)
        state = where(snr < math.inf, snr * (1 / (last - first)), _BRIGHT)
        state = state + 0 * get(shift(states, starts[own]), 0)
        put(out, block * at.SLOTS + at.PIXELS, full((last - first) * plan.window_z))
        put(out, block * at.SLOTS + at.BROKEN, state)
