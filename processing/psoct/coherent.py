"""Coherent averaging of Jones matrices: the paper's prefilter, and its rival in Fig. 7."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import Pointer, pointer, put_matrices, shift
from stokesd.processing.lanes import WIDTH, Lanes, conj, dot, double, full, single, sqrt, where
from stokesd.processing.psoct import checks
from stokesd.processing.psoct.eigen import either
from stokesd.processing.psoct.samples import scaled
from stokesd.processing.psoct.staging import matrices_at
from stokesd.processing.threads import over_rows


@inline
def _widened(m: Lanes) -> Lanes:
    """Products of fields can overflow float32."""
    return double(m[0]), double(m[1]), double(m[2]), double(m[3])


@inline
def _added(total: Lanes, own: Lanes, other: Lanes, weight: float) -> tuple[Lanes, Lanes]:
    """`other` joins the total, turned by arg tr(J^H J0). Also where it has such a phase."""
    (a, b, c, d), (e, f, g, h) = own, other
    overlap = (a * conj(e) + b * conj(f)) + (c * conj(g) + d * conj(h))
    size = sqrt(dot(overlap, overlap))
    usable = (size > 0) & (size < math.inf)
    e, f, g, h = scaled(other, overlap * (weight / size))
    return either(usable, (total[0] + e, total[1] + f, total[2] + g, total[3] + h), total), usable


@inline
def _mean(
    field: Pointer,
    shape: tuple[int, int],
    weights: NDArray[np.float64],
    x: int,
    z: int,
    spare: Pointer,
) -> Lanes:
    lines, depths = shape
    left, top = x - weights.shape[0] // 2, z - weights.shape[1] // 2
    measured = matrices_at(shift(field, 8 * x * depths), depths, z, spare)
    own, weight = _widened(measured), double(full(0))
    total = scaled(own, weight)
    for i in range(max(0, left), min(lines, left + weights.shape[0])):
        for j in range(weights.shape[1]):
            other = _widened(matrices_at(shift(field, 8 * i * depths), depths, top + j, spare))
            total, usable = _added(total, own, other, weights[i - left, j])
            weight = where(usable, weight + weights[i - left, j], weight)
    a, b, c, d = scaled(total, 1 / weight)
    return either(weight > 0, (single(a), single(b), single(c), single(d)), measured)


@kernel
def _average(
    field: int,
    shape: tuple[int, int],
    weights: NDArray[np.float64],
    out: int,
    start: int,
    stop: int,
) -> None:
    memory = np.empty(8 * WIDTH, np.float32)
    spare, depths = pointer(memory.ctypes.data), shape[1]
    for x in range(start, stop):
        for z in range(0, depths, WIDTH):
            mean = _mean(pointer(field), shape, weights, x, z, spare)
            target = shift(pointer(out), 8 * (x * depths + z))
            put_matrices(target if z + WIDTH <= depths else spare, mean)
            if z + WIDTH > depths:
                for i in range(8 * (depths - z)):
                    target[i] = memory[i]


def coherent_filter(
    jones: ArrayLike, window: tuple[int, int] = (1, 3), *, threads: int | None = None
) -> NDArray[np.complex64]:
    """Average each matrix with its neighbours, after turning their global phase to its own.

    The weights are Gaussian, and the window (x, z) is their full width at half maximum. The filter
    lowers the entropy and the local retardation that are measured after it, and changes the noise.
    """
    field = checks.as_field(jones)
    along_x, along_z = (
        0.5 ** ((2 * (np.arange(size) - size // 2) / size) ** 2)
        for size in checks.as_window(window)
    )
    weights = np.outer(along_x, along_z)
    both = checks.with_two_states(field)
    out = np.empty_like(both)
    work = partial(_average, both.ctypes.data, both.shape[:2], weights, out.ctypes.data)
    over_rows(work, len(both), threads, least=64)
    return np.ascontiguousarray(out[..., : field.shape[3]])
