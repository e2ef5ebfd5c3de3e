"""The sliding Wishart decomposition of a B-scan."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.random_matrix.lines import Floats, combine, gram_band
from stokesd.processing.random_matrix.sampling import Sampling, measure_sampling
from stokesd.processing.random_matrix.wishart import LANES, SHRINK, TEST, window_weights
from stokesd.processing.threads import over_rows

Rank = int | Literal["test"] | None
MAX_WINDOW = 31

_MARGIN = 0.4776
"""The Tracy-Widom (beta = 2) quantile for a false-alarm rate of 1%."""
_CACHED_BYTES = 2**21
"""Lines are taken in blocks that are still in the cache when they are combined."""
_SAFE_POWER = (1e-6, 1e18)
"""A line's power whose square float32 holds, with room for much darker pixels."""


@dataclass(frozen=True)
class Separation:
    ballistic: NDArray[np.complex64]
    """`(x, z)`: the estimate of the singly scattered field."""
    rank: Floats
    """`(x,)`: how many components were kept. That of the whole window means no filtering."""
    eigenvalues: NDArray[np.float64]
    """`(x, window)`: of each window's Gram matrix, descending."""
    _whole: NDArray[np.complex64] = field(repr=False)

    @property
    def remainder(self) -> NDArray[np.complex64]:
        """`(x, z)`: what was taken away, which is multiple scattering, noise and flow."""
        return self._whole - self.ballistic


def ballistic(
    a_lines: ArrayLike, *, window: int = 7, rank: Rank = None, threads: int | None = None
) -> NDArray[np.complex64]:
    """The singly scattered part of complex A-lines `(x, z)`. See `separate_ballistic`."""
    return separate_ballistic(a_lines, window=window, rank=rank, threads=threads).ballistic


def separate_ballistic(
    a_lines: ArrayLike, *, window: int = 7, rank: Rank = None, threads: int | None = None
) -> Separation:
    """Rebuild each A-line from the leading eigen-components of the `window` lines around it.

    A number as `rank` keeps that many components, and `"test"` those that pass the
    likelihood-ratio test. Both destroy signal where neighbours do not overlap. `None` shrinks each
    component against the floor of the rejected ones, and leaves such lines as they are.
    Pixels that are not finite come back as NaN, and do not spread.
    """
    whole = _checked(a_lines, window, rank)
    with np.errstate(all="ignore"):
        found, power = _separate(whole, window, rank, threads)
    if _SAFE_POWER[0] < power < _SAFE_POWER[1]:
        return found

    missing = ~np.isfinite(whole)
    tame = np.where(missing, 0, whole)
    scale = 2.0 ** np.frexp(np.abs(tame.view(np.float32)).max().astype(float))[1]
    found, _ = _separate((tame / np.complex128(scale)).astype(np.complex64), window, rank, threads)
    out, ranks = found.ballistic, found.rank
    out *= np.complex128(scale)
    out[missing] = np.nan
    ranks[missing.all(axis=1)] = np.nan
    return Separation(out, ranks, found.eigenvalues * scale**2, whole)


def _separate(
    a_lines: NDArray[np.complex64], window: int, rank: Rank, threads: int | None
) -> tuple[Separation, float]:
    """With the greatest power of a line, which tells whether float32 could hold the result."""
    lines, count = a_lines.view(np.float32), len(a_lines)
    lines.flags.writeable = False  # One compiled signature serves read-only input too.
    if rank is None or rank == "test":
        rule, sampling = SHRINK if rank is None else TEST, measure_sampling(lines)
    else:
        rule, sampling = int(rank), Sampling(1.0, np.ones(count, np.float32))
    band, weights = np.empty((2, count, window), np.complex64)
    eigenvalues, ranks = np.empty(band.shape, np.float32), np.empty(count, np.float32)
    out = np.empty_like(a_lines)
    block = LANES * max(1, _CACHED_BYTES // (LANES * a_lines[0].nbytes))

    def rebuild(start: int, stop: int) -> None:
        for first in range(start, stop, block):
            last = min(first + block, stop)
            # Two threads may write the same few rows of the band, with the same values.
            gram_band(lines, band, max(first - window // 2, 0), min(last + window // 2, count))
            window_weights(
                band, rule, sampling.samples, _MARGIN, sampling.strength,
                weights, eigenvalues, ranks, first, last,
            )  # fmt: skip
            combine(lines.view(np.complex64), weights, out, first, last)

    over_rows(rebuild, count, threads, grain=LANES)
    found = Separation(out, ranks, eigenvalues.astype(np.float64), a_lines)
    return found, float(band[:, 0].real.max())


def _checked(a_lines: ArrayLike, window: int, rank: Rank) -> NDArray[np.complex64]:
    if not isinstance(window, int | np.integer) or window % 2 == 0 or not 1 <= window <= MAX_WINDOW:
        raise ValueError(f"window must be an odd number from 1 to {MAX_WINDOW}, not {window!r}")
    if rank not in (None, "test") and not (
        isinstance(rank, int | np.integer) and 1 <= rank <= window
    ):
        raise ValueError(f'rank must be None, "test" or from 1 to the window, not {rank!r}')
    array = np.asarray(a_lines)
    if array.ndim != 2 or array.size == 0:
        raise ValueError(f"a_lines must have the shape (x, z), not {array.shape}")
    if not np.iscomplexobj(array):
        raise ValueError(
            f"a_lines must be complex, not {array.dtype}: transform spectra with `a_lines` first"
        )
    return np.ascontiguousarray(array, np.complex64)
