"""Normal equations of a few hundred unknowns."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np

from stokesd.processing.underwater.tiles import Doubles

_DRAWS = 32
_limiting = threading.Lock()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """At these sizes, waking BLAS's threads takes longer than the work.

    The limit is the whole process's. A second thread that set it would restore the first one's.
    """
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield


def solve_normal(matrix: Doubles, right: Doubles) -> tuple[Doubles, Doubles]:
    """The solution, and the lower Cholesky factor. `matrix` is used up; its upper part is read."""
    from scipy.linalg import lapack

    factor, solution, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
    if failed or not np.isfinite(solution).all():
        raise ValueError("no smooth backscatter fits these images")
    return solution, factor


def likely_errors(factor: Doubles) -> Doubles:
    """Rows drawn from the errors of the solution."""
    from scipy.linalg import solve_triangular

    draws = np.random.default_rng(0).choice([-1.0, 1.0], (len(factor), _DRAWS))
    return np.asarray(solve_triangular(factor, draws, trans="T", lower=True, check_finite=False).T)
