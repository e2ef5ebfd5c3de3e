"""Coherent averaging of Jones matrices: the paper's prefilter, and its rival in Fig. 7."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.psoct import checks
from stokesd.processing.threads import over_rows


@kernel
def _average(
    field: NDArray[np.complex64],
    weights: NDArray[np.float64],
    out: NDArray[np.complex64],
    start: int,
    stop: int,
) -> None:
    lines, depths, elements = field.shape
    size_x, size_z = weights.shape
    total = np.empty(elements, np.complex128)
    for x in range(start, stop):
        for z in range(depths):
            total[:] = 0
            weight = 0.0
            left, top = x - size_x // 2, z - size_z // 2
            for i in range(max(0, left), min(lines, left + size_x)):
                for j in range(max(0, top), min(depths, top + size_z)):
                    overlap = 0j  # tr(J^H J0)
                    for e in range(elements):
                        overlap += np.complex128(field[i, j, e]).conjugate() * field[x, z, e]
                    size = np.sqrt(overlap.real**2 + overlap.imag**2)
                    if 0 < size < np.inf:
                        weight += weights[i - left, j - top]
                        turn = overlap * (weights[i - left, j - top] / size)
                        for e in range(elements):
                            total[e] += turn * field[i, j, e]
            for e in range(elements):
                out[x, z, e] = total[e] * (1 / weight) if weight > 0 else field[x, z, e]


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
    flat = field.reshape(*field.shape[:2], 2 * field.shape[3])
    flat.flags.writeable = False
    out = np.empty(flat.shape, np.complex64)
    over_rows(lambda start, stop: _average(flat, weights, out, start, stop), len(flat), threads)
    return out.reshape(field.shape)
