"""The queue between acquiring and processing, which also keeps the run's counters."""

import threading
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.ports import Tap
from stokesd.protocol import Counters

BACKLOG_BYTES = 256 * 2**20
LOSSLESS_FRAMES = 2


@dataclass(frozen=True)
class Job:
    acquisition: Acquisition
    needs: Mapping[Tap, frozenset[str]]
    """The computed products that taps need of it. Live view never skips such a job."""


class Backlog:
    """Live view takes the newest job and counts what it skips; a lossless source waits instead."""

    def __init__(self, lossless: bool) -> None:
        self._lossless = lossless
        # Waking a thread for nothing takes as long as a tenth of a narrow frame's processing.
        self._lock = threading.Lock()
        self._has_job, self._has_room, self._next_turn = (
            threading.Condition(self._lock) for _ in range(3)
        )
        self._jobs: deque[Job] = deque()
        self._bytes = 0
        self._closed = False
        self._acquired = self._processed = self._taken = self._done = 0
        self._dropped: Counter[str] = Counter()

    def counters(self) -> Counters:
        with self._lock:
            return Counters(
                acquired=self._acquired,
                processed=self._processed,
                dropped=dict(self._dropped),
                in_flight=len(self._jobs) + self._taken - self._done,
            )

    @property
    def crowded(self) -> bool:
        """Whether jobs that cannot be skipped have filled half of the room."""
        return not self._lossless and self._bytes > BACKLOG_BYTES // 2 and len(self._jobs) > 1

    def lost(self, count: int) -> None:
        """Count frames that the device took and could not deliver."""
        with self._lock:
            self._acquired += count
            self._dropped["device"] += count

    def put(self, job: Job) -> bool:
        """False if there was no room."""
        size = job.acquisition.data.nbytes
        with self._lock:
            if self._lossless:
                self._has_room.wait_for(lambda: len(self._jobs) < LOSSLESS_FRAMES)
            elif self._jobs and not self._jobs[-1].needs:
                self._bytes -= self._jobs.pop().acquisition.data.nbytes
                self._dropped["skipped"] += 1
            self._acquired += 1
            if job.needs and not self._lossless and self._bytes > BACKLOG_BYTES:
                self._dropped["overflow"] += 1
                return False
            self._jobs.append(job)
            self._bytes += size
            self._has_job.notify()
            return True

    def take(self) -> tuple[int, Job] | None:
        """The next job and its turn, to be answered with `done`; None once closed and empty."""
        with self._lock:
            self._has_job.wait_for(lambda: self._jobs or self._closed)
            if not self._jobs:
                return None
            job = self._jobs.popleft()
            self._bytes -= job.acquisition.data.nbytes
            self._taken += 1
            self._has_room.notify()
            return self._taken - 1, job

    def wait_for_turn(self, turn: int) -> None:
        """Until every earlier job is done."""
        with self._lock:
            self._next_turn.wait_for(lambda: self._done == turn)

    def done(self, failed: bool) -> None:
        with self._lock:
            self._done += 1
            self._next_turn.notify_all()
            if failed:
                self._dropped["error"] += 1
            else:
                self._processed += 1

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._has_job.notify_all()
