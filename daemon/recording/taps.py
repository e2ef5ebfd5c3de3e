"""What takes frames from the run loop: for a recording, or to keep the last seconds."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stokesd.daemon.acquisition import Acquisition, Product, Setup
from stokesd.daemon.ports import RunInfo, Tap
from stokesd.daemon.recording.contents import revision_settings, trial_products
from stokesd.daemon.recording.session import Item, Session
from stokesd.protocol import RunEnd
from stokesd.protocol.events import Outcome

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_DRAIN_S = 20.0
"""How long a run's end waits for its recording to close."""


class _Settings:
    """The settings of an acquisition, worked out once for each setup."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._setup: Setup | None = None
        self._values: Mapping[str, Any] = {}

    def of(self, acquisition: Acquisition) -> Mapping[str, Any]:
        if acquisition.setup is not self._setup:
            self._setup = acquisition.setup
            self._values = revision_settings(self._setup, self._host.settings())
        return self._values


class Capture(Tap):
    """Feeds one run to one session, and ends the session as soon as a frame is missing."""

    def __init__(
        self,
        host: Host,
        session: Session,
        products: frozenset[str],
        frames: int | None,
        whole_run: bool,
    ) -> None:
        """With `whole_run`, run and recording need each other: a sweep is nothing in part."""
        self.session = session
        self.products = products
        self.run: RunInfo | None = None
        self.skipped_setup: Setup | None = None
        """Recording begins with the first acquisition that has another."""
        self._host = host
        self._frames = frames
        self.whole_run = whole_run
        self._computed = products - {"raw"}
        self._settings = _Settings(host)
        self._lock = threading.RLock()
        self._count = 0
        self._awaited: dict[int, Mapping[str, Any]] = {}
        self._end: tuple[Outcome, str] | None = None
        session.on_failure = self._failed

    def needs(self) -> frozenset[str]:
        return self._computed

    def began(self, run: RunInfo) -> None:
        self.run = run
        self.session.note(run=run.id)

    def acquired(self, acquisition: Acquisition) -> None:
        assert self.run is not None
        with self._lock:
            if self._end or acquisition.setup is self.skipped_setup:
                return
            self._count += 1
            settings = self._awaited[acquisition.seq] = self._settings.of(acquisition)
        if "raw" in self.products:
            self.session.put(Item(acquisition, settings), wait=self.run.lossless)
        if not self._computed:
            self._settle(acquisition)
        if self._count == self._frames:
            self.stop()

    def produced(self, acquisition: Acquisition, products: Sequence[Product]) -> None:
        assert self.run is not None
        if (settings := self._awaited.get(acquisition.seq)) is not None:
            for product in products:
                self.session.put(Item(acquisition, settings, product), wait=self.run.lossless)
            self._settle(acquisition)

    def lost(self, count: int) -> None:
        if self._count:
            self._finish("failed", f"the device lost {count} frames after {self._count}")

    def unprocessed(self, acquisition: Acquisition, reason: str) -> None:
        if acquisition.seq in self._awaited:
            self._finish("failed", f"{reason}. Record raw frames, and process them afterwards")
            self._settle(acquisition)

    def ended(self, end: RunEnd) -> None:
        if end.outcome == "failed" or self.whole_run:
            self._finish(end.outcome, "" if end.outcome == "completed" else end.reason)
        self.stop(end.reason)
        self.session.closed.wait(_DRAIN_S)

    def objection(self, keys: Sequence[str], setup: Setup) -> str | None:
        if self._end or not self._computed or setup is self._host.setup:
            return None
        for name in self._computed.intersection(setup.processor.refused):
            return f"{name} is being recorded, and then {setup.processor.refused[name]}"
        rig = self._host.rig
        now, then = (trial_products(rig, s, self._computed) for s in (self._host.setup, setup))
        for name in now.keys() & then.keys():
            forms = [(p.data.shape, p.unit) for p in (now[name], then[name])]
            if forms[0] != forms[1]:
                return (
                    f"{name} is being recorded, and this would change its shape or unit from "
                    f"{forms[0]} to {forms[1]}; stop the recording first"
                )
        return None

    def stop(self, reason: str = "a client asked") -> None:
        """End after the acquisitions that have been taken."""
        if self.whole_run:
            self._finish("stopped", reason)
        elif self._frames is not None and self._count < self._frames:
            self._finish("stopped", f"{reason}, after {self._count} of {self._frames} frames")
        else:
            self._finish("completed", "")

    def _finish(self, outcome: Outcome, reason: str) -> None:
        with self._lock:
            self._end = self._end or (outcome, reason)
        self._host.detach(self)
        self._settle(None)

    def _settle(self, acquisition: Acquisition | None) -> None:
        with self._lock:
            if acquisition is not None:
                self._awaited.pop(acquisition.seq, None)
            end = None if self._awaited else self._end
        if end:
            self.session.end(*end)

    def _failed(self, reason: str) -> None:
        with self._lock:
            self._end = self._end or ("failed", reason)
        self._host.detach(self)
        run = self._host.run
        if self.whole_run and run is not None and run.info is self.run:
            run.cancel(f"its recording failed: {reason}")


class History(Tap):
    """The newest raw frames of the current run, or of the last one."""

    def __init__(self, host: Host, seconds: float, limit_bytes: int) -> None:
        self.seconds = seconds
        self.run = ""
        self._limit_bytes = limit_bytes
        self._settings = _Settings(host)
        self._lock = threading.Lock()
        self._items: deque[Item] = deque()

    def began(self, run: RunInfo) -> None:
        with self._lock:
            self.run = run.id
            self._items.clear()

    def acquired(self, acquisition: Acquisition) -> None:
        item = Item(acquisition, self._settings.of(acquisition))
        with self._lock:
            self._items.append(item)
            while len(self._items) > 1 and (
                len(self._items) * item.nbytes > self._limit_bytes or self._span_s() > self.seconds
            ):
                self._items.popleft()

    @property
    def held_s(self) -> float:
        with self._lock:
            return self._span_s()

    def last(self, seconds: float) -> list[Item]:
        with self._lock:
            items = list(self._items)
        return [
            i
            for i in items
            if items[-1].acquisition.time_ns - i.acquisition.time_ns <= seconds * 1e9
        ]

    def _span_s(self) -> float:
        if not self._items:
            return 0.0
        return (self._items[-1].acquisition.time_ns - self._items[0].acquisition.time_ns) / 1e9
