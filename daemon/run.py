"""One run: a thread that acquires, and threads that process."""

from __future__ import annotations

import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.backlog import Backlog, Job
from stokesd.daemon.ports import RunInfo, Source
from stokesd.drivers.kinds import DeviceError, Interrupted, RawFrame
from stokesd.processing.threads import sharing_cores, usable_cores
from stokesd.protocol import Fault, RunEnd, RunStart
from stokesd.protocol.events import Outcome

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

log = logging.getLogger(__name__)

RATE_WINDOW_S = 3.0
OVERLAP = 2
"""Frames in process at once. The second keeps the cores busy between the first one's kernels."""


class Run:
    def __init__(
        self,
        host: Host,
        source: Source,
        frames: int | None,
        first_seq: int,
        on_end: Callable[[RunEnd], None],
    ) -> None:
        self.id = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self.info = RunInfo(self.id, source.lossless, threading.Event())
        self.backlog = Backlog(source.lossless)
        self.latency_s: float | None = None
        self.processing_s: float | None = None
        self._host = host
        self._source = source
        self._frames = frames
        self._seq = first_seq
        self._on_end = on_end
        self._stop_reason = ""
        self._last_error = ""
        self._finished_at: deque[float] = deque(maxlen=256)
        self._acquiring = threading.Thread(target=self._run, name="acquire", daemon=True)

    def start(self) -> None:
        self._host.emit(RunStart(run=self.id))
        self._host.taps.began(self.info)
        self._acquiring.start()

    def cancel(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason
        self.info.cancel.set()

    def wait(self, timeout_s: float) -> bool:
        """True once the run has ended."""
        self._acquiring.join(timeout_s)
        return not self._acquiring.is_alive()

    @property
    def frame_rate_hz(self) -> float:
        """Acquisitions processed each second, lately."""
        now = time.monotonic()
        times = [t for t in self._finished_at.copy() if now - t < RATE_WINDOW_S]
        span = times[-1] - times[0] if times else 0.0
        return (len(times) - 1) / span if span else 0.0

    def _run(self) -> None:
        processing = [
            threading.Thread(target=self._process_all, name="process", daemon=True)
            for _ in range(min(OVERLAP, self._host.config.threads or usable_cores()))
        ]
        for thread in processing:
            thread.start()
        outcome, reason = self._acquire_all()
        self.backlog.close()
        for thread in processing:
            thread.join()
        counters = self.backlog.counters()
        if self._last_error and outcome == "completed" and self.info.lossless:
            outcome, reason = "failed", self._last_error
        end = RunEnd(run=self.id, outcome=outcome, reason=reason, counters=counters)
        self._host.taps.ended(end)
        self._on_end(end)

    def _acquire_all(self) -> tuple[Outcome, str]:
        cancel = self.info.cancel
        try:
            with closing(self._source.frames(cancel)) as frames:
                for count, frame in enumerate(frames, 1):
                    self._accept(frame)
                    if count == self._frames:
                        return "completed", f"{count} frames were asked for"
                    if cancel.is_set():
                        raise Interrupted
        except Interrupted:
            return "stopped", self._stop_reason or "interrupted"
        except DeviceError as error:
            self._host.devices.faulted(error)
            return "failed", str(error)
        except (ValueError, OSError) as error:
            return "failed", str(error)
        except Exception as error:
            log.exception("the source failed")
            return "failed", f"internal error: {error!r}"
        return "completed", "the source has no more frames"

    def _accept(self, frame: RawFrame) -> None:
        taps = self._host.taps
        if frame.lost_before:
            self._seq += frame.lost_before
            self.backlog.lost(frame.lost_before)
            taps.each(lambda tap: tap.lost(frame.lost_before))
        data = frame.data.view()
        data.flags.writeable = False
        simulated = self._host.devices.simulated or bool(frame.meta.get("simulated"))
        meta = {**frame.meta, "simulated": simulated}
        acquisition = Acquisition(self._seq, frame.time_ns, data, meta, self._host.setup)
        self._seq += 1
        job = Job(acquisition, taps.acquired(acquisition))
        if not self.backlog.put(job):
            reason = "processing is slower than the source, and its queue is full"
            taps.each(lambda tap: tap.unprocessed(acquisition, reason), job.needs)

    def _process_all(self) -> None:
        while taken := self.backlog.take():
            self.backlog.done(failed=not self._process(*taken))

    def _process(self, turn: int, job: Job) -> bool:
        """Frames that depend on no others may overlap. All are delivered in order."""
        host, acquisition = self._host, job.acquisition
        if acquisition.setup.processor.lookback != 0:
            self.backlog.wait_for_turn(turn)
        began = time.perf_counter()
        try:
            try:
                live, needed = host.subscribed_products(), frozenset().union(*job.needs.values())
                if self.backlog.crowded and live - needed - {"raw"}:
                    live = frozenset()  # Somebody who only looks must not fail a recording.
                with sharing_cores():
                    products = acquisition.products(live | needed)
            finally:
                self.backlog.wait_for_turn(turn)
            host.publisher.publish(self.id, acquisition, [p for p in products if p.name in live])
        except Exception as error:
            reason = f"processing failed: {error}"
            if reason != self._last_error:
                log.exception("acquisition %d could not be processed", acquisition.seq)
                host.emit(Fault(source="processing", message=reason))
            self._last_error = reason
            host.taps.each(lambda tap: tap.unprocessed(acquisition, reason), job.needs)
            return False
        self.processing_s = time.perf_counter() - began
        self.latency_s = (time.time_ns() - acquisition.time_ns) / 1e9
        self._finished_at.append(time.monotonic())
        host.taps.each(
            lambda tap: tap.produced(
                acquisition, [p for p in products if p.name in job.needs[tap]]
            ),
            job.needs,
        )
        return True
