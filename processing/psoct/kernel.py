"""The compiled loops over tiles and A-lines, and their buffers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import Pointer, get, pointer, put, shift
from stokesd.processing.lanes import WIDTH, full
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct import window
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.solve import BLOCK, has_signal, solve

TILE_BLOCKS = 256 // WIDTH
"""Depths are taken this many blocks at a time, so that a window of A-lines stays in cache."""


@inline
def _deliver(row: Pointer, pixels: int, first: int, targets: NDArray[np.int64]) -> None:
    """Copy results to pixel `first` on of each target: its address, slot and floats per pixel."""
    for target in range(len(targets)):
        slot, size = targets[target, 1], targets[target, 2]
        out = shift(pointer(targets[target, 0]), first * size)
        for done in range(0, pixels, WIDTH):
            block = shift(row, done // WIDTH * BLOCK)
            source, destination = shift(block, slot * WIDTH), shift(out, done * size)
            if not has_signal(block):
                for i in range(size):
                    put(source, i, full(math.nan))
            if done + WIDTH <= pixels:
                for i in range(size):
                    put(destination, i, get(source, i))
            else:
                for i in range((pixels - done) * size):
                    destination[i] = source[i]


@kernel
def finish(address: int, pixels: int, first: int, targets: NDArray[np.int64], plan: Plan) -> None:
    """Solve the row of summed blocks at `address`, and deliver its results."""
    solve(pointer(address), -(-pixels // WIDTH), plan)
    _deliver(pointer(address), pixels, first, targets)


@inline
def _blocks(pixels: int) -> int:
    return -(-pixels // WIDTH)


@inline
def aligned(buffer: NDArray[np.float32]) -> int:
    """The address of the first cache line in a buffer that has 16 floats to spare."""
    return int((np.int64(buffer.ctypes.data) + 63) // 64 * 64)


@kernel
def moving_window(
    jones: int,
    lines: int,
    depths: int,
    noise: NDArray[np.float32],
    reference: NDArray[np.complex64],
    targets: NDArray[np.int64],
    plan: Plan,
    start: int,
    stop: int,
    scratch: NDArray[np.float32],
) -> None:
    """Decompose A-lines `start` to `stop` of the field at address `jones`.

    `noise` has a plane for each element, which begins at the first depth that a window reaches.
    """
    tile = _blocks(-(-depths // -(-depths // (TILE_BLOCKS * WIDTH)))) * WIDTH
    sample_blocks = _blocks(tile + plan.window_z - 1)
    field_blocks = sample_blocks + _blocks(plan.separation)
    line_floats = (plan.groups * at.GROUP + 1) * tile
    row_addresses = aligned(scratch), aligned(scratch) + 4 * TILE_BLOCKS * BLOCK
    rows = pointer(row_addresses[0]), pointer(row_addresses[1])
    field = shift(rows[1], TILE_BLOCKS * BLOCK)
    samples = shift(field, window.FIELD_PLANES * field_blocks * WIDTH)
    ring, places = shift(samples, at.BROKEN * sample_blocks * WIDTH), plan.window_x + 1
    # Of the ring's A-lines, oldest first.
    levels, starts = np.empty(places, np.int64), np.empty(places, np.int64)
    weights = np.empty((2, 3, places), np.float32)
    before, after = plan.window_x // 2, (plan.window_x + 1) // 2
    for z in range(0, depths, tile):
        pixels, top = min(tile, depths - z), z - plan.window_z // 2 - plan.separation // 2
        blocks, oldest, held = _blocks(pixels), max(0, start - before), 0
        for x in range(start, stop, 2):
            spent = max(0, x - before) - oldest
            oldest, held = oldest + spent, held - spent
            for i in range(held):
                levels[i], starts[i] = levels[i + spent], starts[i + spent]
            for taken in range(oldest + held, min(lines, x + 1 + after)):
                line = shift(pointer(jones), taken * depths * 8)
                peak = window.stage(line, depths, top, field, field_blocks, rows[0])
                levels[held], starts[held] = (
                    window.level_of(peak, plan),
                    taken % places * line_floats,
                )
                window.take_samples(
                    shift(line, 8 * (depths + top)),
                    field,
                    field_blocks,
                    shift(pointer(noise.ctypes.data), z),
                    noise.shape[1] // WIDTH,
                    shift(pointer(reference.ctypes.data), 8 * (taken % len(reference))),
                    levels[held],
                    samples,
                    sample_blocks,
                    plan,
                )
                out = shift(ring, starts[held])
                window.sum_depths(samples, sample_blocks, field, field_blocks, out, blocks, plan)
                held += 1
            for i in range(2):
                first, last = max(0, x + i - before - oldest), min(held, x + i + after - oldest)
                window.weigh(weights[i], levels, held, first, last, plan)
                span = first, min(x + i - oldest, held - 1), last
                window.mark(ring, starts, span, rows[i], blocks, plan)
            window.sum_lines(ring, starts, weights, held, rows[0], rows[1], blocks, plan)
            for i in range(min(2, stop - x)):
                finish(row_addresses[i], pixels, (x + i) * depths + z, targets, plan)


def scratch_for(plan: Plan) -> NDArray[np.float32]:
    """One thread's working memory for `moving_window`."""
    reach = TILE_BLOCKS + 2 + (plan.window_z + plan.separation) // WIDTH
    ring = (plan.window_x + 1) * (plan.groups * at.GROUP + 1) * TILE_BLOCKS
    slots = 2 * TILE_BLOCKS * at.SLOTS + (window.FIELD_PLANES + at.BROKEN) * reach + ring
    # The third group has slots that are summed whether or not they were filled.
    return (np.zeros if plan.groups > 2 else np.empty)(slots * WIDTH + 16, np.float32)


def noise_planes(noise: NDArray[Any], plan: Plan) -> NDArray[np.float32]:
    """Noise powers (z, 2, 2), as `moving_window` takes them."""
    depths, first = len(noise), plan.window_z // 2 + plan.separation // 2
    blocks = (depths + plan.window_z + plan.separation) // WIDTH + TILE_BLOCKS + 3
    planes = np.zeros((4, blocks * WIDTH), np.float32)
    if plan.noise_unit > 0:
        planes[:, first : first + depths] = noise.reshape(depths, 4).T / plan.noise_unit
    return planes
