"""One product of one recorded raw frame, made on request."""

import threading
from pathlib import Path

from stokesd.daemon.acquisition import Product, Setup
from stokesd.daemon.offline.job import Job, Stretch, plan_job
from stokesd.daemon.offline.work import first_needed, process_inputs, read_input
from stokesd.protocol.recording import Entry

_MAX_LOOKBACK = 64


class Preview:
    """Keeps its last job, so that stepping through a recording sets nothing up again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._job: Job | None = None
        self._setup: tuple[Stretch, Setup] | None = None

    def make(self, path: Path, name: str, index: int) -> tuple[Product, Entry]:
        """The first `name` that raw frame `index`, or one after it, completes."""
        with self._lock:
            job = self._job
            if job is None or job.source != path or index >= len(job.frames):
                job = self._job = plan_job(path, products=[name], threads=1)
            stretch = next(each for each in job.stretches if index in each.frames)
            if stretch.lookback is None or stretch.lookback > _MAX_LOOKBACK:
                raise ValueError(f"{name} depends on many raw frames; use `stokesd process`")
            if self._setup is None or self._setup[0] is not stretch or stretch.lookback:
                self._setup = stretch, stretch.recipe.setup(threads=1)
            setup = self._setup[1]
            if name not in job.rig.products or name in setup.processor.refused:
                reason = setup.processor.refused.get(name, f"the {job.rig.name} rig has none")
                raise ValueError(f"no {name}: {reason}")
            stop = min(index + stretch.lookback + 1, stretch.frames.stop)
            indices = range(first_needed(job.frames, stretch, index), stop)
            inputs = (read_input(job.frames, at) for at in indices)
            for result in process_inputs(setup, frozenset({name}), inputs, index):
                if result.problem:
                    raise ValueError(result.problem)
                if result.products:
                    return result.products[0], result.entry
            raise ValueError(f"the raw frames from {index} on complete no {name}")
