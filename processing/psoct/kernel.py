"""The compiled loops over tiles and A-lines, and their buffers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lanes import WIDTH, Pointer, full, get, pointer, put, shift
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct import window
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.solve import BLOCK, has_signal, solve

TILE_BLOCKS = 16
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
    row_address = aligned(scratch)
    row = pointer(row_address)
    field = shift(row, TILE_BLOCKS * BLOCK)
    samples = shift(field, window.FIELD_PLANES * field_blocks * WIDTH)
    ring = shift(samples, at.BROKEN * sample_blocks * WIDTH)
    levels, starts = np.empty(plan.window_x, np.int64), np.empty(plan.window_x, np.int64)
    weights = np.empty(plan.window_x, np.float32)
    before, after = plan.window_x // 2, (plan.window_x - 1) // 2
    degree = 2 if plan.separation == 0 or plan.norm_weighting else 4  # of a sample, in amplitude
    for z in range(0, depths, tile):
        pixels = min(tile, depths - z)
        taken = max(0, start - before)
        for x in range(start, stop):
            first, last = max(0, x - before), min(lines, x + after + 1)
            while taken < last:
                line = shift(pointer(jones), taken * depths * 8)
                top = z - plan.window_z // 2 - plan.separation // 2
                peak = window.stage(line, depths, top, field, field_blocks, row)
                place = taken % plan.window_x
                levels[place] = window.level_of(peak, plan)
                window.take_samples(
                    field,
                    field_blocks,
                    shift(pointer(noise.ctypes.data), z),
                    noise.shape[1] // WIDTH,
                    shift(pointer(reference.ctypes.data), 8 * (taken % len(reference))),
                    levels[place],
                    samples,
                    sample_blocks,
                    plan,
                )
                out = shift(ring, place * line_floats)
                window.sum_depths(
                    samples, sample_blocks, field, field_blocks, out, _blocks(pixels), plan
                )
                taken += 1
            level, place = window.NO_LEVEL, first % plan.window_x
            for i in range(last - first):
                starts[i] = place
                level = max(level, levels[place])
                place = place + 1 if place + 1 < plan.window_x else 0
            for i in range(last - first):
                weights[i] = math.ldexp(1.0, degree * (levels[starts[i]] - level))
                starts[i] *= line_floats
            window.sum_lines(
                ring, starts, weights, last - first, x - first, row, _blocks(pixels), plan
            )
            finish(row_address, pixels, x * depths + z, targets, plan)


def scratch_for(plan: Plan) -> NDArray[np.float32]:
    """One thread's working memory for `moving_window`."""
    reach = TILE_BLOCKS + 2 + (plan.window_z + plan.separation) // WIDTH
    ring = plan.window_x * (plan.groups * at.GROUP + 1) * TILE_BLOCKS
    slots = TILE_BLOCKS * at.SLOTS + (window.FIELD_PLANES + at.BROKEN) * reach + ring + 1
    # The third group has slots that are summed whether or not they were filled.
    return (np.zeros if plan.groups > 2 else np.empty)(slots * WIDTH, np.float32)


def noise_planes(noise: NDArray[Any], plan: Plan) -> NDArray[np.float32]:
    """Noise powers (z, 2, 2), as `moving_window` takes them."""
    depths, first = len(noise), plan.window_z // 2 + plan.separation // 2
    blocks = (depths + plan.window_z + plan.separation) // WIDTH + TILE_BLOCKS + 3
    planes = np.zeros((4, blocks * WIDTH), np.float32)
    if plan.noise_unit > 0:
        planes[:, first : first + depths] = noise.reshape(depths, 4).T / plan.noise_unit
    return planes
