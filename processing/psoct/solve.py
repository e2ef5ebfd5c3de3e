"""From summed covariances to results, in place, for a row of blocks.

Each stage is its own short loop, so that the processor overlaps one block's chain of square roots
and divisions with the next one's.
"""

import math

from stokesd.processing.jit import inline
from stokesd.processing.lane_memory import Pointer, get, get_double, put, put_matrices, shift
from stokesd.processing.lanes import (
    WIDTH,
    Lanes,
    anywhere,
    at_least,
    at_most,
    dot,
    full,
    pair,
    sqrt,
    where,
)
from stokesd.processing.psoct import eigen, entropy, retarder
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct.elementary import upper_angle
from stokesd.processing.psoct.layout import Plan

BLOCK = at.SLOTS * WIDTH
"""Floats from one block to the next."""

# On the way to the eigenvalues, slots that are filled later hold the intermediate results.
_MEAN = at.EIGENVALUES
_P, _Q, _R, _COSINE = range(at.COMPONENTS, at.COMPONENTS + 8, 2)


@inline
def _four(block: Pointer, first: int) -> Lanes:
    return get(block, first), get(block, first + 1), get(block, first + 2), get(block, first + 3)


@inline
def measured_power(block: Pointer, plan: Plan) -> tuple[Lanes, Lanes]:
    """Of a summed block, from its diagonal and its noise; and where that is enough for a result."""
    t0, t1, t2, t3 = _four(block, 0)
    trace, noise = (t0 + t1) + (t2 + t3), get(block, at.NOISE)
    measured = trace + noise if plan.subtract_noise else trace
    return measured, (measured > 2.0**-100) & (measured - noise > plan.min_signal_to_noise * noise)


@inline
def _normalise(block: Pointer, plan: Plan) -> None:
    """Divide by the measured power, count the samples, and make unusable pixels NaN."""
    (measured, usable), noise = measured_power(block, plan), get(block, at.NOISE)
    if not anywhere(usable):
        put(block, at.BROKEN, full(math.nan))
        return
    if plan.threshold > 0:  # A few stray pixels above it would read as perfectly uniform tissue.
        usable = usable & (get(block, at.COUNT) > 0.25 * get(block, at.PIXELS))
    squares, pixels = get(block, at.POWER_SQUARED), get(block, at.PIXELS)
    samples = where(squares > 2.0**-120, measured * measured / squares, math.nan)
    # So would the few bright pixels that a dark one's window catches at the rim of a layer.
    own = get(block, at.BROKEN)
    rim = (samples < 0.1 * pixels) & (own < (0.7 if plan.subtract_noise else 1.7))
    broken = where(usable, where(rim, math.nan, own * 0), math.nan)
    unit = 1 / measured + broken
    for slot in range(at.NOISE):
        put(block, slot, get(block, slot) * unit)
    put(block, at.NOISE, noise * unit if plan.subtract_noise else full(0))
    if plan.groups > 2:
        for slot in range(at.VARIANCES, at.COUNT):
            put(block, slot, get(block, slot) * unit)
    put(block, at.SAMPLES, 1 + (samples - 1) * (1 / plan.oversampling) + broken)
    put(block, at.CONTRAST, pixels / samples - 1)
    put(block, at.BROKEN, broken)


@inline
def _states(block: Pointer, plan: Plan) -> None:
    """What each column, as a Jones vector, says on its own."""
    t = _four(block, 0)
    polarized = full(0)
    for column in range(2):
        h, v = t[column], t[column + 2]
        slot = 6 + 6 * column  # of the elements 02 and 13
        cross = pair(get(block, slot), get(block, slot + 1))
        polarized = polarized + sqrt((h - v) * (h - v) + 4 * dot(cross, cross))
        if column == 0:
            put(block, at.STATE_ANGLE, upper_angle(2 * sqrt(dot(cross, cross)), h - v))
        if plan.groups > 2:
            n_h, n_v = get(block, at.VARIANCES + column), get(block, at.VARIANCES + column + 2)
            put(block, at.SNR + column, (h + v) / (n_h + n_v))
            if plan.noise_entropy:
                for kind in range(2):
                    slot = at.VARIANCES + 4 * kind + column
                    term = entropy.noise_entropy(h, v, get(block, slot), get(block, slot + 2))
                    put(block, at.NOISE_ENTROPIES + 2 * kind + column, term)
    put(block, at.DOPU, at_most(polarized / ((t[0] + t[1]) + (t[2] + t[3])), 1))


@inline
def _probabilities(block: Pointer, plan: Plan) -> None:
    values = _four(block, at.EIGENVALUES)
    if plan.small_sample:
        samples, contrast = get(block, at.SAMPLES), get(block, at.CONTRAST)
        values = entropy.small_sample(values, samples, contrast, get(block, at.NOISE))
    p = entropy.probabilities(values)
    for i in range(4):
        put(block, at.PROBABILITIES + i, p[i])


@inline
def _entropy(block: Pointer, plan: Plan) -> None:
    total = entropy.entropy(_four(block, at.PROBABILITIES))
    if plan.noise_entropy:  # Eq. 19, with the mean of the two forms of Eq. 34
        h1, h2, h1_given_2, h2_given_1 = _four(block, at.NOISE_ENTROPIES)
        total = total - 0.5 * (h1 + h2 + h1_given_2 + h2_given_1)
    put(block, at.ENTROPY, at_most(at_least(total, 0), 1))


@inline
def _vector(block: Pointer, plan: Plan, index: int) -> None:
    value = get(block, at.EIGENVALUES + index)
    vector = eigen.eigenvector(block, value)
    if index + 1 < plan.components:
        eigen.deflate(block, vector, value - get(block, at.EIGENVALUES + 3) + 1)
    for i in range(4):
        put(block, at.COMPONENTS + 8 * index + 2 * i, vector[i].real)
        put(block, at.COMPONENTS + 8 * index + 2 * i + 1, vector[i].imag)


@inline
def get_matrix(slots: Pointer) -> Lanes:
    """A 2 x 2 matrix from eight slots."""
    return (
        pair(get(slots, 0), get(slots, 1)),
        pair(get(slots, 2), get(slots, 3)),
        pair(get(slots, 4), get(slots, 5)),
        pair(get(slots, 6), get(slots, 7)),
    )


@inline
def _retarder(block: Pointer, plan: Plan, index: int) -> None:
    slots = shift(block, (at.COMPONENTS + 8 * index) * WIDTH)
    matrix = get_matrix(slots)
    a0, r = retarder.spectrum(matrix)
    put(block, at.RETARDATIONS + index, retarder.retardation(a0, r))
    if plan.axis and index == 0:
        axis = retarder.fast_axis(matrix, a0, r)
        for i in range(3):
            put(block, at.AXIS_VECTOR + i, axis[i])
        put(block, at.OPTIC_AXIS, retarder.azimuth(axis, plan.axis_plane))
        put(block, at.DIATTENUATION, retarder.diattenuation(a0, r))
    if plan.matrices:
        put_matrices(slots, retarder.rephased(matrix))


@inline
def has_signal(block: Pointer) -> bool:
    """Whether any pixel is usable. Other blocks are skipped, and their results are stale."""
    return bool(anywhere(get(block, at.BROKEN) < 1))


@inline
def _eigenvalues(row: Pointer, end: int) -> None:
    for start in range(0, end, BLOCK):
        block = shift(row, start)
        if has_signal(block):
            mean, p, q, r = eigen.characteristic(block)
            put(block, _MEAN, mean)
            put(block, _P, p)
            put(block, _Q, q)
            put(block, _R, r)
    for start in range(0, end, BLOCK):
        block = shift(row, start)
        if has_signal(block):
            p, q, r = get_double(block, _P), get_double(block, _Q), get_double(block, _R)
            radius, cosine = eigen.resolvent_angle(p, q, r)
            put(block, _R, radius)
            put(block, _COSINE, cosine)
    for start in range(0, end, BLOCK):
        block = shift(row, start)
        if has_signal(block):
            p, radius = get_double(block, _P), get_double(block, _R)
            put(block, _R, eigen.resolvent_root(p, radius, get_double(block, _COSINE)))
    for start in range(0, end, BLOCK):
        block = shift(row, start)
        if has_signal(block):
            p, q, root = get_double(block, _P), get_double(block, _Q), get_double(block, _R)
            values = eigen.eigenvalues(get(block, _MEAN), p, q, root)
            for i in range(4):
                put(block, at.EIGENVALUES + i, values[i])


@inline
def solve(row: Pointer, blocks: int, plan: Plan) -> None:
    end = blocks * BLOCK
    for start in range(0, end, BLOCK):
        _normalise(shift(row, start), plan)
        if plan.states and has_signal(shift(row, start)):
            _states(shift(row, start), plan)
    if not (plan.entropy or plan.components):
        return
    _eigenvalues(row, end)
    if plan.entropy:
        for start in range(0, end, BLOCK):
            if has_signal(shift(row, start)):
                _probabilities(shift(row, start), plan)
        for start in range(0, end, BLOCK):
            if has_signal(shift(row, start)):
                _entropy(shift(row, start), plan)
    for index in range(plan.components):
        for start in range(0, end, BLOCK):
            if has_signal(shift(row, start)):
                _vector(shift(row, start), plan, index)
        for start in range(0, end, BLOCK):
            if has_signal(shift(row, start)):
                _retarder(shift(row, start), plan, index)
    if plan.components == 4:
        for start in range(0, end, BLOCK):
            block = shift(row, start)
            p, r = _four(block, at.PROBABILITIES), _four(block, at.RETARDATIONS)
            mean = p[0] * r[0] + p[1] * r[1] + p[2] * r[2] + p[3] * r[3]  # Eq. 15
            put(block, at.EXPECTED_RETARDATION, mean)
