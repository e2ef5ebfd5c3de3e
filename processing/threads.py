"""Sharing a kernel's rows among threads.

Numba's own `parallel=True` aborts the process when two threads enter it, so kernels release the
GIL and run on one shared pool.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise

_POOL = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="kernel")
_SHARERS: set[int] = set()


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Threads that are inside this at the same time divide the cores between them."""
    _SHARERS.add(threading.get_ident())
    try:
        yield
    finally:
        _SHARERS.discard(threading.get_ident())


def over_rows(
    work: Callable[[int, int], object],
    rows: int,
    threads: int | None,
    *,
    grain: int = 16,
    least: int = 1,
) -> None:
    """Call `work(start, stop)` on disjoint spans that cover `rows`, cut at multiples of `grain`.

    `threads=None` uses every core, but each gets about `least` rows or more: fewer are done sooner
    than a thread wakes. The calling thread takes the first span. `work` must not call `over_rows`.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    grains = -(-rows // grain)
    if (parts := min(grains, rows // least)) > 1:
        parts = min(parts, (threads or usable_cores()) // max(len(_SHARERS), 1))
    if parts < 2:
        if rows:
            work(0, rows)
        return
    first, *others = pairwise(min(rows, grains * i // parts * grain) for i in range(parts + 1))
    jobs = [_POOL.submit(work, *span) for span in others]
    try:
        work(*first)
    finally:
        wait(jobs)
    for job in jobs:
        job.result()
