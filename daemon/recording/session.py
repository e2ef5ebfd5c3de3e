"""One recording in progress: a queue bounded in bytes, and the thread that writes it out."""

import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stokesd.daemon.acquisition import Acquisition, Product, Setup
from stokesd.daemon.recording.contents import append_product
from stokesd.daemon.recording.disk import room
from stokesd.daemon.recording.settings import MB, RecordingSettings
from stokesd.protocol import Event, Fault, Notice
from stokesd.protocol.events import Outcome
from stokesd.protocol.recording import open_recording
from stokesd.protocol.recording_store import to_json
from stokesd.protocol.recording_writer import RecordingWriter

log = logging.getLogger(__name__)

_TICK_S = 0.25
_SMALL_BYTES, _COMMIT_S = 2**22, 0.1
"""While products or small raw frames queue up, they are committed together. A commit rewrites a
file for each column of each log, which costs more than such a frame."""


@dataclass(frozen=True)
class Item:
    acquisition: Acquisition
    settings: Mapping[str, Any]
    product: Product | None = None
    """None for the raw frame, whose `meta` is left for the writing thread to work out."""

    @property
    def nbytes(self) -> int:
        """Of memory that it keeps in use."""
        return self.acquisition.data.nbytes if self.product is None else self.product.data.nbytes


class Session:
    """Only a `put` that may wait is ever held up by the disk."""

    def __init__(
        self,
        writer: RecordingWriter,
        settings: RecordingSettings,
        queue_bytes: int,
        emit: Callable[[Event], None],
    ) -> None:
        self.path = writer.path
        self.closed = threading.Event()
        """Set once the outcome is final."""
        self.on_failure: Callable[[str], None] = lambda reason: None
        self._writer, self._settings, self._emit = writer, settings, emit
        self._queue_bytes = queue_bytes
        self._changed = threading.Condition()
        self._items: deque[Item] = deque()
        self._queued = self._written = 0
        self._end: tuple[Outcome, str] | None = None
        self._began: float | None = None
        self._elapsed_s: float | None = None
        self._busy_since: float | None = None
        self._room = room(self.path, settings)
        self._revisions: dict[int, int] = {}
        self._notes: dict[str, Any] = {}
        held = open_recording(self.path)
        self._last_seq = {name: held[name].entry(-1).seq for name in held if len(held[name])}
        for work in self._write_all, self._watch:
            threading.Thread(target=work, name="record", daemon=True).start()

    @property
    def ending(self) -> bool:
        return self._end is not None

    def note(self, **attributes: Any) -> None:
        """Have attributes added to the recording."""
        with self._changed:
            self._notes |= attributes

    def put(self, item: Item, *, wait: bool = False) -> None:
        """Without room, and unless it may wait for some, this fails the recording."""
        with self._changed:

            def fits() -> bool:
                return not self._queued or self._queued + item.nbytes <= self._queue_bytes

            if wait:
                self._changed.wait_for(lambda: fits() or self.ending)
            if self.ending:
                return
            if fits():
                self._began = self._began or time.monotonic()
                self._items.append(item)
                self._queued += item.nbytes
                self._changed.notify_all()
                return
        self.end(
            "failed",
            f"the disk of {self.path.parent} is slower than the source, or has stalled: "
            f"{self._queue_bytes / MB:,.0f} MB of frames are waiting for it",
        )

    def end(self, outcome: Outcome, reason: str = "") -> None:
        """Take no more; write what is waiting; close. The first failure has the last word."""
        with self._changed:
            if self.closed.is_set():
                return
            if self._end and (self._end[0] == "failed" or outcome != "failed"):
                return
            self._end = outcome, reason
            if self._elapsed_s is None:
                self._elapsed_s = time.monotonic() - (self._began or time.monotonic())
            self._changed.notify_all()
        if outcome == "failed":
            self._emit(Fault(source="recording", message=f"{self.path.name} failed: {reason}"))
            self.on_failure(reason)

    def status(self) -> dict[str, Any]:
        now, end, closed = time.monotonic(), self._end, self.closed.is_set()
        elapsed_s = now - (self._began or now) if self._elapsed_s is None else self._elapsed_s
        rate = (self._written + self._queued) / elapsed_s if elapsed_s > _TICK_S else 0.0
        frames = self._writer.frames
        return {
            "state": "idle"
            if closed
            else "finishing"
            if end
            else "recording"
            if self._began
            else "armed",
            "id": self.path.stem,
            "path": str(self.path),
            "sample": self._writer.attributes.get("sample", ""),
            "outcome": end[0] if end and (closed or end[0] == "failed") else "unfinished",
            "reason": end[1] if end else "",
            "frames": max(frames.values(), default=0),
            "written": frames,
            "bytes": self._written,
            "queued_bytes": self._queued,
            "elapsed_s": elapsed_s,
            "space_left_bytes": max(self._room, 0),
            "time_left_s": max(self._room, 0) / rate if rate and not end else None,
        }

    def _write_all(self) -> None:
        try:
            self._write_until_end()
        except Exception as error:
            if not isinstance(error, OSError | ValueError):
                log.exception("the recording failed")
            self.end("failed", self._explain(error))
        self._drop_queue()
        assert self._end is not None
        self._busy_since = time.monotonic()
        try:
            self._writer.close(*self._end)
        except OSError as error:
            self.end("failed", self._explain(error))
        self._announce()

    def _write_until_end(self) -> None:
        committed = measured = time.monotonic()
        while True:
            self._busy_since = None
            with self._changed:
                self._changed.wait_for(lambda: self._items or self.ending, _TICK_S)
                item = self._items.popleft() if self._items else None
                notes, self._notes = self._notes, {}
                finished = item is None and self.ending
            self._busy_since = time.monotonic()
            if notes:
                self._writer.describe(**notes)
            if finished:
                return
            if time.monotonic() - measured > _TICK_S:
                self._room, measured = room(self.path, self._settings), time.monotonic()
            if item is not None:
                if item.nbytes > self._room:
                    raise OSError(errno.ENOSPC, f"{self._settings.keep_free_mb} MB are kept free")
                self._write(item)
                with self._changed:
                    self._room -= item.nbytes
                    self._written += item.nbytes
                    self._queued = max(self._queued - item.nbytes, 0)
                    self._changed.notify_all()
            behind = self._items and item and (item.product or item.nbytes < _SMALL_BYTES)
            if not behind or time.monotonic() - committed > _COMMIT_S:
                self._writer.commit()
                committed = time.monotonic()

    def _write(self, item: Item) -> None:
        acquisition = item.acquisition
        product = item.product or acquisition.raw()
        if acquisition.seq <= self._last_seq.get(product.name, -1):
            return  # A resumed recording has it already.
        setup = acquisition.setup
        if setup.revision not in self._revisions:
            self._revisions[setup.revision] = self._store_revision(setup, item.settings)
        revision = self._revisions[setup.revision]
        append_product(self._writer, product, acquisition.seq, acquisition.time_ns, revision)

    def _store_revision(self, setup: Setup, settings: Mapping[str, Any]) -> int:
        """The daemon's own number, unless an earlier daemon began this recording."""
        held = open_recording(self.path)
        last = max(held.revisions, default=-1)
        if held.revisions and not self._revisions:
            then, now = held.calibration(last), setup.calibration
            same = to_json(held.settings(last)["processing"]) == to_json(settings["processing"])
            arrays = [dict(c.arrays) if c else {} for c in (then, now)]
            if same and arrays[0].keys() == arrays[1].keys():
                pairs = ((values, arrays[1][name]) for name, values in arrays[0].items())
                if all(np.array_equal(a, b, equal_nan=a.dtype.kind in "fc") for a, b in pairs):
                    return last
        revision = setup.revision if setup.revision not in held.revisions else last + 1
        self._writer.add_revision(revision, settings, setup.calibration)
        return revision

    def _watch(self) -> None:
        """A write that never returns cannot be interrupted, so it is left behind."""
        limit_s = self._settings.stall_timeout_s
        while not self.closed.wait(min(_TICK_S, limit_s)):
            since = self._busy_since
            if since and time.monotonic() - max(since, self._writer.last_progress) > limit_s:
                self.end("failed", f"the disk of {self.path.parent} stalled for {limit_s:g} s")
                self._drop_queue()
                marking = threading.Thread(target=self._mark_failed, name="record", daemon=True)
                marking.start()
                marking.join(1)
                self._announce()

    def _mark_failed(self) -> None:
        assert self._end is not None
        with suppress(OSError):
            self._writer.describe(outcome="failed", reason=self._end[1])

    def _drop_queue(self) -> None:
        with self._changed:
            self._items.clear()
            self._queued = 0
            self._changed.notify_all()

    def _announce(self) -> None:
        with self._changed:
            if self.closed.is_set():
                return
            self.closed.set()
            status = self.status()
            facts = {key: status[key] for key in ("id", "path", "outcome", "reason", "written")}
            self._emit(Notice(subject="recording", details=facts))

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, OSError):
            return str(error) if isinstance(error, ValueError) else f"internal error: {error!r}"
        problem = "is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "failed"
        return f"the disk of {self.path.parent} {problem} ({error.strerror or error})"
