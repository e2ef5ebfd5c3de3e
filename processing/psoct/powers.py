"""Intensity and Stokes vectors, pixel by pixel."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.lane_memory import Pointer, get_matrices, pointer, put, shift
from stokesd.processing.lanes import WIDTH, Lanes, conj, dot
from stokesd.processing.psoct import checks
from stokesd.processing.psoct.samples import power
from stokesd.processing.threads import over_rows

_GRAIN = 1 << 16  # pixels


@inline
def _put_stokes(out: Pointer, step: int, h: Lanes, v: Lanes) -> None:
    """Eq. 25, but with our sign of S3."""
    cross = 2 * (conj(h) * v)
    put(out, 0, dot(h, h) + dot(v, v))
    put(shift(out, step), 0, dot(h, h) - dot(v, v))
    put(shift(out, 2 * step), 0, cross.real)
    put(shift(out, 3 * step), 0, cross.imag)


@kernel
def _powers(field: int, out: int, pixels: int, stokes: bool, start: int, stop: int) -> None:
    """The last block overlaps the one before, so the span must hold a whole one."""
    for block in range(start, stop, WIDTH):
        first = min(block, stop - WIDTH)
        matrix = get_matrices(shift(pointer(field), 8 * first))
        target = shift(pointer(out), first)
        if stokes:
            _put_stokes(target, 2 * pixels, matrix[0], matrix[2])
            _put_stokes(shift(target, pixels), 2 * pixels, matrix[1], matrix[3])
        else:
            put(target, 0, power(matrix))


def _images(field: NDArray[np.complex64], stokes: bool, threads: int | None) -> NDArray[np.float32]:
    matrices = checks.with_two_states(field).reshape(-1, 2, 2)
    count = len(matrices)
    if count < WIDTH:
        matrices = np.pad(matrices, ((0, WIDTH - count), (0, 0), (0, 0)))
    pixels = len(matrices)
    out = np.empty((8 if stokes else 1, pixels), np.float32)

    def work(start: int, stop: int) -> None:
        first = min(start, stop - WIDTH)
        _powers(matrices.ctypes.data, out.ctypes.data, pixels, stokes, first, stop)

    over_rows(work, pixels, threads, grain=_GRAIN)
    return out[:, :count]


def intensity(jones: ArrayLike, *, threads: int | None = None) -> NDArray[np.float32]:
    """The polarization-insensitive intensity (x, z): the summed power of all elements, linear."""
    field = checks.as_field(jones)
    return _images(field, False, threads).reshape(field.shape[:2])


def stokes_vectors(jones: ArrayLike, *, threads: int | None = None) -> NDArray[np.float32]:
    """The Stokes vector of each input state's echo, (4, state, x, z). Jones (1, i) has S3 > 0."""
    field = checks.as_field(jones)
    both = _images(field, True, threads).reshape(4, 2, *field.shape[:2])
    return np.ascontiguousarray(both[:, : field.shape[3]])
