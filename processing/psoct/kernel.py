"""The compiled loops over tiles and A-lines, and their buffers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.buffers import scratch
from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import Pointer, get, pointer, put, shift
from stokesd.processing.lanes import WIDTH, full
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct import staging, window
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.solve import BLOCK, has_signal, solve
from stokesd.processing.psoct.window import AT_ONCE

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
    memory: NDArray[np.float32],
) -> None:
    """Decompose A-lines `start` to `stop` of the field at address `jones`.

    `noise` has a plane for each element, which begins at the first depth that a window reaches.
    """
    tile = _blocks(-(-depths // -(-depths // (TILE_BLOCKS * WIDTH)))) * WIDTH
    sample_blocks = _blocks(tile + plan.window_z - 1)
    field_blocks = sample_blocks + _blocks(plan.separation)
    line_floats = (plan.groups * at.GROUP + 1) * tile
    rows, row_floats = pointer(memory.ctypes.data), TILE_BLOCKS * BLOCK
    field = shift(rows, AT_ONCE * row_floats)
    samples = shift(field, staging.FIELD_PLANES * field_blocks * WIDTH)
    ring, places = shift(samples, at.BROKEN * sample_blocks * WIDTH), plan.window_x + AT_ONCE - 1
    # Of the ring's A-lines, oldest first.
    levels, starts = np.empty(places, np.int64), np.empty(places, np.int64)
    weights = np.empty((places, 3, AT_ONCE), np.float32)
    before, after = plan.window_x // 2, (plan.window_x + 1) // 2
    for z in range(0, depths, tile):
        pixels, top = min(tile, depths - z), z - plan.window_z // 2 - plan.separation // 2
        blocks, oldest, held = _blocks(pixels), max(0, start - before), 0
        for x in range(start, stop, AT_ONCE):
            spent = max(0, x - before) - oldest
            oldest, held = oldest + spent, held - spent
            for i in range(held):
                levels[i], starts[i] = levels[i + spent], starts[i + spent]
            for taken in range(oldest + held, min(lines, x + AT_ONCE - 1 + after)):
                line = shift(pointer(jones), taken * depths * 8)
                peak = staging.stage(line, depths, top, field, field_blocks, rows)
                levels[held], starts[held] = (
                    staging.level_of(peak, plan),
                    taken % places * line_floats,
                )
                staging.take_samples(
                    shift(line, 8 * (AT_ONCE * depths + top)),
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
            for i in range(AT_ONCE):
                first, last = max(0, x + i - before - oldest), min(held, x + i + after - oldest)
                window.weigh(weights, i, levels, held, first, last, plan)
                span = first, min(x + i - oldest, held - 1), last
                window.mark(ring, starts, span, shift(rows, i * row_floats), blocks, plan)
            window.sum_lines(ring, starts, weights, held, rows, row_floats, blocks, plan)
            for i in range(min(AT_ONCE, stop - x)):
                address = int(np.int64(memory.ctypes.data)) + 4 * i * row_floats
                finish(address, pixels, (x + i) * depths + z, targets, plan)


def scratch_for(plan: Plan) -> NDArray[np.float32]:
    """One thread's working memory for `moving_window`."""
    reach = TILE_BLOCKS + 2 + (plan.window_z + plan.separation) // WIDTH
    ring = (plan.window_x + AT_ONCE - 1) * (plan.groups * at.GROUP + 1) * TILE_BLOCKS
    slots = AT_ONCE * TILE_BLOCKS * at.SLOTS + (staging.FIELD_PLANES + at.BROKEN) * reach + ring
    memory = scratch(slots * WIDTH)
    if plan.groups > 2:  # The third group has slots that are summed, filled or not.
        memory[: slots * WIDTH] = 0
    return memory


def noise_planes(noise: NDArray[Any], plan: Plan) -> NDArray[np.float32]:
    """Noise powers (z, 2, 2), as `moving_window` takes them."""
    depths, first = len(noise), plan.window_z // 2 + plan.separation // 2
    blocks = (depths + plan.window_z + plan.separation) // WIDTH + TILE_BLOCKS + 3
    planes = np.zeros((4, blocks * WIDTH), np.float32)
    if plan.noise_unit > 0:
        planes[:, first : first + depths] = noise.reshape(depths, 4).T / plan.noise_unit
    return planes
