"""Cloude-Pottier decomposition of given covariance matrices (Eq. 10-12 and 16)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.lanes import WIDTH
from stokesd.processing.psoct import layout as at
from stokesd.processing.psoct.kernel import TILE_BLOCKS, finish
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.results import allocate, work_for
from stokesd.processing.threads import over_rows

_ROUNDING = 1e-5  # of an eigenvalue, relative to the largest element
_ROW = TILE_BLOCKS * WIDTH


@dataclass(frozen=True)
class Decomposition:
    """A matrix that is zero has no entropy or vectors, and one that is not finite has nothing."""

    eigenvalues: NDArray[np.floating[Any]]
    """(..., 4), descending. Float32, unless their size needs float64."""
    entropy: NDArray[np.float32]
    components: NDArray[np.complex64]
    """(components, ..., 2, 2): the eigenvectors as Jones matrices, each with a real trace."""

    @property
    def dominant(self) -> NDArray[np.complex64]:
        """(..., 2, 2): L1."""
        first: NDArray[np.complex64] = self.components[0]
        return first


@kernel
def _gather(
    matrices: NDArray[np.complex128], row: NDArray[np.float32], traces: NDArray[np.float64]
) -> bool:
    """Lay matrices out as blocks, divided by their traces. Return whether all are covariances."""
    plausible = True
    for n in range(len(matrices)):
        m, block, lane = matrices[n], n // WIDTH, n % WIDTH
        trace = traces[n] = m[0, 0].real + m[1, 1].real + m[2, 2].real + m[3, 3].real
        unit = 1 / trace if trace > 0 else 0.0
        slot, skew, size = 4, 0.0, 0.0
        for i in range(4):
            row[block, i, lane] = m[i, i].real * unit
            skew, size = skew + abs(m[i, i].imag), size + abs(m[i, i].real)
            for j in range(i + 1, 4):
                upper, lower = m[i, j], m[j, i]
                row[block, slot, lane] = upper.real * unit
                row[block, slot + 1, lane] = upper.imag * unit
                skew += abs(upper.real - lower.real) + abs(upper.imag + lower.imag)
                size += abs(upper.real) + abs(upper.imag)
                slot += 2
        finite = skew + size < math.inf
        if finite and (skew > 1e-3 * size or size > 1e4 * trace):
            plausible = False
        if not finite:
            traces[n] = math.nan
        row[block, at.NOISE, lane] = 0
        row[block, at.BROKEN, lane] = 0 if finite else math.nan
    return plausible


def decompose(
    covariance: ArrayLike, *, all_components: bool = False, threads: int | None = None
) -> Decomposition:
    """Decompose Hermitian matrices (..., 4, 4) of vectors (J1H, J2H, J1V, J2V), uncorrected."""
    array = np.asarray(covariance)
    if array.shape[-2:] != (4, 4) or array.dtype.kind not in "cfiu":
        raise ValueError(f"covariances are numbers (..., 4, 4), not {array.dtype} {array.shape}")
    shape, matrices = array.shape[:-2], array.reshape(-1, 4, 4)
    vectors = "components" if all_components else "local_jones"
    names = ("entropy", "raw_eigenvalues", vectors)
    arrays, targets = allocate(names, (len(matrices),))
    plan = Plan(**work_for(names))
    traces = np.empty(len(matrices))

    def work(start: int, stop: int) -> None:
        row = np.zeros((TILE_BLOCKS, at.SLOTS, WIDTH), np.float32)
        for first in range(start, stop, _ROW):
            span = slice(first, min(first + _ROW, stop))
            if not _gather(np.array(matrices[span], np.complex128, order="C"), row, traces[span]):
                raise ValueError("a covariance must be Hermitian, with a positive trace")
            finish(row.ctypes.data, span.stop - first, first, targets, plan)

    over_rows(work, len(matrices), threads, grain=16 * _ROW)
    shares = arrays["raw_eigenvalues"].T
    shares[((shares < 0) & (shares > -_ROUNDING)) | (traces == 0)[:, None]] = 0
    fits = not ((traces > 1e38) | ((traces > 0) & (traces < 1e-36))).any()
    values = np.multiply(shares, traces[:, None], order="C", dtype=np.float32 if fits else float)
    return Decomposition(
        values.reshape(*shape, 4),
        arrays["entropy"].reshape(shape),
        arrays[vectors].reshape(4 if all_components else 1, *shape, 2, 2),
    )
