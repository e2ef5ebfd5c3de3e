"""Frames through processors on a dask.distributed cluster.

Frames travel to the workers and products travel back, so the workers need no shared disk.
"""

import logging
from collections.abc import Generator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stokesd.daemon.offline.job import Job, Recipe, Stretch
from stokesd.daemon.offline.work import (
    Input,
    Result,
    first_needed,
    frame_bytes,
    in_order,
    local_results,
    process_inputs,
    read_input,
)
from stokesd.protocol.version import VERSION

log = logging.getLogger(__name__)

_TASK_BYTES = 2**25
_IN_FLIGHT_BYTES = 2**30
_CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class _Task:
    version: str
    recipe: Recipe
    products: frozenset[str]
    inputs: list[Input]
    start: int


def _carry_out(task: _Task) -> list[Result]:
    if task.version != VERSION:
        raise ValueError(f"a worker has stokesd {VERSION}, and this machine {task.version}")

    def as_read(given: Input) -> Input:
        if given.data is None:
            return given
        data = np.require(given.data, requirements=["C", "A"]).view()
        data.flags.writeable = False
        return replace(given, data=data)

    setup = task.recipe.setup(threads=1)
    return list(process_inputs(setup, task.products, map(as_read, task.inputs), task.start))


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise ValueError("--scheduler needs dask: install stokesd[dask]") from error
        self._address = address
        self._gone = (CancelledError, distributed.KilledWorker, TimeoutError)
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False
            )
        except OSError as error:
            raise ValueError(f"no dask scheduler answers at {address}: {error}") from error
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
        except TimeoutError:
            self.close()
            raise ValueError(f"the dask scheduler at {address} has no workers") from None

    def close(self) -> None:
        self._client.close()

    def results(self, job: Job, stretch: Stretch, start: int) -> Generator[Result, None, None]:
        if stretch.lookback is None:
            log.warning(
                "each %s result depends on all earlier frames: processing here", job.rig.name
            )
            yield from local_results(job, stretch, start)
            return
        stop, each = stretch.frames.stop, frame_bytes(stretch)
        slots = max(1, sum(self._client.nthreads().values()))
        size = min(_TASK_BYTES // each, (stop - start) // (2 * slots))
        size = max(size, 2 * stretch.lookback, 1)
        ahead = min(2 * slots, max(1, _IN_FLIGHT_BYTES // (size * each)))

        def submit(begin: int) -> Any:
            indices = range(first_needed(job.frames, stretch, begin), min(begin + size, stop))
            inputs = [read_input(job.frames, index) for index in indices]
            task = _Task(VERSION, stretch.recipe, job.products, inputs, begin)
            [sent] = self._client.scatter([task], hash=False, timeout=_CONNECT_TIMEOUT_S)
            return self._client.submit(_carry_out, sent, pure=False)

        try:
            for results in in_order(submit, range(start, stop, size), ahead):
                yield from results
        except self._gone as error:
            raise ValueError(f"the cluster at {self._address} lost work ({error!r})") from error
