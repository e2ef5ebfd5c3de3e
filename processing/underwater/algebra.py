"""Products and normal equations of a few hundred rows, on one thread.

BLAS would share these among its threads, whose waking and spinning take longer than the work.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.underwater.tiles import Doubles

_DRAWS = 32


def multiply(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """`a @ b`, in the type of `b`."""
    result = np.zeros((len(a), b.shape[1]), b.dtype)
    _multiply(np.ascontiguousarray(a, b.dtype), np.ascontiguousarray(b), result)
    return result


def solve_normal(system: Doubles) -> Doubles:
    """`system` is the matrix with the right side as a last column. Only its upper part is read,
    which then becomes the Cholesky factor.
    """
    _factorize(system)
    solution = system[:, -1:].copy()
    _substitute(system, solution)
    if not np.isfinite(solution).all():
        raise ValueError("no smooth backscatter fits these images")
    return solution[:, 0]


def likely_errors(solved: Doubles) -> Doubles:
    """Rows drawn from the errors of the solution, given a system that `solve_normal` has used."""
    draws = np.random.default_rng(0).choice([-1.0, 1.0], (len(solved), _DRAWS))
    _substitute(solved, draws)
    return draws.T


@inline
def _add_rows(total: NDArray[Any], factors: NDArray[Any], rows: NDArray[Any], first: int) -> None:
    """`total += factors @ rows[:, first:]`. Four rows at a time spare most stores."""
    whole = factors.size // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for n in range(total.size):
            x = np.uint64(first + n)
            total[n] += (
                a * rows[k, x] + b * rows[k + 1, x] + c * rows[k + 2, x] + d * rows[k + 3, x]
            )
    for k in range(whole, factors.size):
        a = factors[k]
        for n in range(total.size):
            total[n] += a * rows[k, np.uint64(first + n)]


@kernel
def _multiply(a: NDArray[Any], b: NDArray[Any], result: NDArray[Any]) -> None:
    for row in range(len(a)):
        _add_rows(result[row], a[row], b, 0)


@kernel
def _factorize(system: Doubles) -> None:
    size = len(system)
    factors, padded = np.empty(size), np.empty(size + 1)
    for row in range(size):
        # Whole vectors, though they reach below the diagonal, are quicker than a remainder.
        first = max(size + 1 - (size + 16 - row) // 16 * 16, 0)
        line = padded[first:]
        for k in range(row):
            factors[k] = -system[k, row]
        for n in range(line.size):
            line[n] = system[row, np.uint64(first + n)]
        _add_rows(line, factors[:row], system, first)
        scale = 1 / np.sqrt(padded[row])
        for n in range(line.size):
            system[row, np.uint64(first + n)] = line[n] * scale if first + n >= row else 0.0


@kernel
def _substitute(factor: Doubles, values: Doubles) -> None:
    """Solve the upper triangular system for each column of `values`, in place."""
    size, count = values.shape
    known = np.empty(count)
    for row in range(size - 1, -1, -1):
        known[:] = 0
        _add_rows(known, factor[row, row + 1 : size], values[row + 1 :], 0)
        for n in range(count):
            values[row, n] = (values[row, n] - known[n]) / factor[row, row]
