"""Frames through a processor, in this process."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition, Product, Setup
from stokesd.daemon.offline.job import Job, Stretch
from stokesd.drivers.files import Frames
from stokesd.processing.threads import usable_cores
from stokesd.protocol.recording import CorruptFrame, Entry

T = TypeVar("T")

_MAX_SIDE_BY_SIDE, _SIDE_BY_SIDE_BYTES = 8, 2**27


@dataclass(frozen=True)
class Input:
    index: int
    entry: Entry
    data: NDArray[Any] | None
    problem: str = ""


@dataclass(frozen=True)
class Result:
    index: int
    entry: Entry
    products: list[Product]
    problem: str = ""
    """Why the frame could not be read or processed."""


def read_input(frames: Frames, index: int) -> Input:
    try:
        return Input(index, frames.entry(index), frames.read(index))
    except CorruptFrame as error:
        return Input(index, frames.entry(index), None, str(error))


def process_inputs(
    setup: Setup, wanted: frozenset[str], inputs: Iterable[Input], start: int
) -> Iterator[Result]:
    """The inputs before `start` only bring the processor's memory to where it would be."""
    for given in inputs:
        entry, products, problem = given.entry, [], given.problem
        if given.data is not None:
            meta = {**entry.meta, "simulated": bool(entry.meta.get("simulated"))}
            try:
                acquisition = Acquisition(entry.seq, entry.time_ns, given.data, meta, setup)
                products = acquisition.products(wanted)
            except ValueError as error:
                problem = f"processing failed: {error}"
        if given.index >= start:
            yield Result(given.index, entry, products, problem)


def first_needed(frames: Frames, stretch: Stretch, start: int) -> int:
    """The earliest frame on which the results from `start` on depend."""
    if stretch.lookback is None:
        return stretch.frames.start
    first, missing = start, stretch.lookback
    while missing and first > stretch.frames.start:
        first -= 1
        missing -= read_input(frames, first).data is not None
    return first


def in_order(submit: Callable[[Any], "Future[T]"], tasks: Iterable[Any], ahead: int) -> Iterator[T]:
    """Results in order, with at most `ahead` more tasks under way, which bounds memory."""
    pending: deque[Future[T]] = deque()
    for task in tasks:
        pending.append(submit(task))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def frame_bytes(stretch: Stretch) -> int:
    format = stretch.recipe.format
    return math.prod(format.shape) * np.dtype(format.dtype).itemsize


def local_results(job: Job, stretch: Stretch, start: int) -> Generator[Result, None, None]:
    """The caller's thread reads. Frames that depend on no others are processed side by side,
    which keeps every core busy between kernels too.
    """
    cores = job.threads or usable_cores()
    fitting = max(1, min(_MAX_SIDE_BY_SIDE, _SIDE_BY_SIDE_BYTES // frame_bytes(stretch)))
    threads = math.ceil(cores / fitting) if stretch.lookback == 0 else cores
    workers = cores // threads
    idle: SimpleQueue[Setup] = SimpleQueue()
    for _ in range(workers):
        idle.put(stretch.recipe.setup(threads))

    def process(given: Input) -> list[Result]:
        setup = idle.get()
        try:
            return list(process_inputs(setup, job.products, [given], start))
        finally:
            idle.put(setup)

    indices = range(first_needed(job.frames, stretch, start), stretch.frames.stop)
    inputs = (read_input(job.frames, index) for index in indices)
    with ThreadPoolExecutor(workers, "process") as pool:
        for results in in_order(lambda given: pool.submit(process, given), inputs, workers + 2):
            yield from results
