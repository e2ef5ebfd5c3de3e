"""Frames through a processor, in this process."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition, Product, Setup
from stokesd.daemon.offline.job import Job, Stretch
from stokesd.drivers.files import Frames
from stokesd.protocol.recording import CorruptFrame, Entry

T = TypeVar("T")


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


def local_results(job: Job, stretch: Stretch, start: int) -> Generator[Result, None, None]:
    indices = range(first_needed(job.frames, stretch, start), stretch.frames.stop)
    with ThreadPoolExecutor(1, "read") as reader:
        inputs = in_order(lambda index: reader.submit(read_input, job.frames, index), indices, 2)
        yield from process_inputs(stretch.recipe.setup(job.threads), job.products, inputs, start)
