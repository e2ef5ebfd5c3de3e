"""Carrying out a job: reading, processing and writing overlap, a few frames apart."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from stokesd.daemon.offline.cluster import Cluster
from stokesd.daemon.offline.job import Job, Stretch
from stokesd.daemon.offline.output import Output, is_done
from stokesd.daemon.offline.work import Result, in_order, local_results

_HOPELESS = 20
"""So many frames in a row that fail in the same way point at the settings, not at the frames."""


def run_job(
    job: Job,
    path: Path,
    *,
    scheduler: str | None = None,
    on_result: Callable[[Result], None] = lambda result: None,
) -> None:
    """Write the job's products to `path`, or whatever an interrupted attempt left of them."""
    if is_done(job, path):
        return
    with ExitStack() as stack:
        results = local_results
        if scheduler is not None:
            results = stack.enter_context(closing(Cluster(scheduler))).results
        output = Output(job, path)
        start = output.done
        failures: list[BaseException] = []

        def remaining() -> Iterator[tuple[Stretch, Result]]:
            for stretch in job.stretches:
                if stretch.frames.stop > start:
                    each = results(job, stretch, max(start, stretch.frames.start))
                    for result in stack.enter_context(closing(each)):
                        yield stretch, result

        def write(stretch: Stretch, result: Result) -> Result:
            if not failures:  # Nothing may follow a frame that is missing.
                try:
                    output.write(stretch, result)
                except BaseException as error:
                    failures.append(error)
                    raise
            return result

        try:
            with ThreadPoolExecutor(1, "write") as writer:
                problem, repeats = "", 0
                for result in in_order(lambda done: writer.submit(write, *done), remaining(), 4):
                    on_result(result)
                    problem, repeats = (
                        result.problem,
                        repeats + 1 if result.problem == problem else 1,
                    )
                    if problem.startswith("processing") and repeats == _HOPELESS:
                        raise ValueError(f"{repeats} frames in a row: {problem}")
            if output.corrupt_count == len(job.frames):
                raise ValueError(f"no frame of {job.source} could be used: {problem}")
        except BaseException as error:
            interrupted = not isinstance(error, Exception) and not failures
            output.close("stopped" if interrupted else "failed", str(error) or "interrupted")
            if output.corrupt_count == output.done and not interrupted:
                shutil.rmtree(path)  # Nothing but blanks, and in the way of the next attempt.
            raise
        output.close("completed")
