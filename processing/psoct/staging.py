"""From one A-line of one tile of depths to the samples that windows sum.

Each has its own power-of-two scale, or the products would overflow float32.
"""

import math

from stokesd.processing.jit import inline
from stokesd.processing.lane_memory import (
    Pointer,
    get,
    get_matrices,
    prefetch,
    put,
    shift,
)
from stokesd.processing.lanes import WIDTH, Lanes, at_least, full, magnitude, pair, where
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.samples import power, put_sample, scaled

# The planes of a staged A-line: eight parts of the Jones matrix, and these.
_PEAK = 8
BROKEN_PLANE = 9
FIELD_PLANES = 10

_HEADROOM = 11  # Amplitudes are scaled to just under 2^11.
NO_LEVEL = -1000


@inline
def matrices_at(line: Pointer, depths: int, z: int, spare: Pointer) -> Lanes:
    """An A-line's Jones matrices from depth `z` on, and zero beyond its ends."""
    source = shift(line, 8 * z)
    if z < 0 or z + WIDTH > depths:
        for slot in range(8):
            put(spare, slot, full(0))
        for i in range(8 * max(0, -z), 8 * min(WIDTH, depths - z)):
            spare[i] = source[i]
        source = spare
    return get_matrices(source)


@inline
def stage(
    line: Pointer, depths: int, first: int, field: Pointer, blocks: int, spare: Pointer
) -> float:
    """Split depths from `first` on into planes, zero where missing. Return their peak."""
    peak = full(0)
    for block in range(blocks):
        matrix = matrices_at(line, depths, first + block * WIDTH, spare)
        broken, largest = full(0), full(0)
        for element in matrix:
            broken = broken + (element.real * 0 + element.imag * 0)
            largest = at_least(largest, at_least(magnitude(element.real), magnitude(element.imag)))
        finite = broken < 1
        for i in range(4):
            put(field, 2 * i * blocks + block, where(finite, matrix[i].real, 0))
            put(field, (2 * i + 1) * blocks + block, where(finite, matrix[i].imag, 0))
        largest = where(finite, largest, 0)
        put(field, _PEAK * blocks + block, largest)
        put(field, BROKEN_PLANE * blocks + block, broken)
        peak = at_least(peak, largest)
    put(spare, 0, peak)
    top = spare[0]
    for lane in range(WIDTH):
        top = max(top, spare[lane])
    return float(top)


@inline
def level_of(peak: float, plan: Plan) -> int:
    """The power of two that an A-line's amplitudes are divided by."""
    if peak == 0:
        return NO_LEVEL
    return max(math.frexp(max(peak, math.sqrt(plan.noise_unit)))[1] - _HEADROOM, -126)


@inline
def _matrix(field: Pointer, stride: int) -> Lanes:
    return (
        pair(get(field, 0), get(field, stride)),
        pair(get(field, 2 * stride), get(field, 3 * stride)),
        pair(get(field, 4 * stride), get(field, 5 * stride)),
        pair(get(field, 6 * stride), get(field, 7 * stride)),
    )


@inline
def _noise(noise: Pointer, stride: int, gain: Lanes) -> Lanes:
    n = get(noise, 0), get(noise, stride), get(noise, 2 * stride), get(noise, 3 * stride)
    return n[0] * gain, n[1] * gain, n[2] * gain, n[3] * gain


@inline
def take_samples(
    upcoming: Pointer,
    field: Pointer,
    field_blocks: int,
    noise: Pointer,
    noise_blocks: int,
    reference: Pointer,
    level: int,
    samples: Pointer,
    blocks: int,
    plan: Plan,
) -> None:
    """Pair each staged depth with the one `separation` below it, or with the reference.

    Meanwhile an `upcoming` A-line is fetched from memory.
    """
    scale = math.ldexp(1.0, -max(level, -126))
    noise_scale, threshold = plan.noise_unit * scale * scale, plan.threshold * scale * scale
    for block in range(blocks):
        for part in range(8):
            prefetch(shift(upcoming, (8 * block + part) * WIDTH))
        above = shift(field, block * WIDTH)
        below = shift(above, plan.separation)
        valid = (get(above, _PEAK * field_blocks) > 0) & (get(below, _PEAK * field_blocks) > 0)
        gain = where(valid, scale, 0)
        upper = scaled(_matrix(above, field_blocks), gain)
        lower = scaled(_matrix(below, field_blocks), gain)
        if plan.threshold > 0:  # Section 3.6
            valid = (power(upper) > threshold) & (power(lower) > threshold)
            gain = where(valid, 1, 0)
            upper, lower = scaled(upper, gain), scaled(lower, gain)
            put(samples, at.COUNT * blocks + block, gain)
        gain = where(valid, noise_scale, 0)
        lower_noise = _noise(shift(noise, block * WIDTH + plan.separation), noise_blocks, gain)
        if plan.separation == 0:
            r = reference
            upper = (
                pair(full(r[0]), r[1]),
                pair(full(r[2]), r[3]),
                pair(full(r[4]), r[5]),
                pair(full(r[6]), r[7]),
            )
            gain = full(0)
        n = _noise(shift(noise, block * WIDTH), noise_blocks, gain)
        x, u = lower, lower_noise
        b, w = (upper[3], upper[1] * -1, upper[2] * -1, upper[0]), (n[3], n[1], n[2], n[0])
        if plan.input_order:
            x, u, b, w = b, w, x, u
        put_sample(shift(samples, block * WIDTH), blocks, plan, x, b, u, w)
