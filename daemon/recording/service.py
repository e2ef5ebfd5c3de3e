"""The recorder: its commands, and what it checks before it starts."""

from __future__ import annotations

import shutil
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stokesd.daemon.config import check_products
from stokesd.daemon.offline.preview import Preview
from stokesd.daemon.ports import Command
from stokesd.daemon.recording import folder as data_folder
from stokesd.daemon.recording.contents import trial_products
from stokesd.daemon.recording.disk import Gauge, SpeedCheck, ensure_room
from stokesd.daemon.recording.session import Session
from stokesd.daemon.recording.settings import MB
from stokesd.daemon.recording.taps import Capture, History
from stokesd.drivers.kinds import Kind
from stokesd.protocol import CommandError, Notice
from stokesd.protocol.commands import NoArgs
from stokesd.protocol.recording import open_recording
from stokesd.protocol.recording_commands import Fetch, Labelled, Record, RecordHistory, RecordLast
from stokesd.protocol.recording_writer import RecordingWriter, new_recording_path
from stokesd.protocol.version import VERSION

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_OPEN_ENDED_S = 5.0
"""A recording without an end needs room for at least this long."""
_ANSWER_S = 3.0
"""How long a command waits for the disk before it answers with things as they are."""


class Recorder:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = host.config.recording
        self.folder = self._settings.folder
        check_products(host.rig, self._settings.products)
        # Importing it during a run would keep the interpreter from the device's thread.
        import_module("zarr")
        self._lock = threading.RLock()
        self._speed = SpeedCheck()
        self._preview = Preview()
        self._gauge = Gauge(self.folder, self._settings)
        self._capture: Capture | None = None
        self._request = Record()
        self._resumed = False
        self._history: History | None = None
        self._sessions: deque[Session] = deque(maxlen=10)
        self._keep_history(RecordHistory(seconds=self._settings.history_s))

    @property
    def commands(self) -> Mapping[str, Command]:
        return {
            "record": Command(Record, lambda args: self._begin(args).status()),
            "record_stop": Command(NoArgs, self._stop),
            "record_history": Command(RecordHistory, self._keep_history),
            "record_last": Command(RecordLast, self._save_last),
            "recordings": Command(NoArgs, self._list, read_only=True),
            "fetch": Command(Fetch, self._fetch, read_only=True),
        }

    def status(self) -> Mapping[str, Any]:
        """Of the recording in progress, or else of the last one; `recent` has the others too."""
        recent = [session.status() for session in self._sessions.copy()]
        going = [status for status in recent if status["state"] != "idle"]
        history = self._history
        return {
            "recording": {
                **(going or recent or [{"state": "idle"}])[-1],
                **({} if going else {"space_left_bytes": self._gauge.room}),
                "folder": str(self.folder),
                "history_s": history.held_s if history else None,
                "recent": recent,
            }
        }

    def arm(
        self,
        products: Iterable[str] | None = None,
        *,
        frames: int | None = None,
        attrs: Mapping[str, Any] | None = None,
        append_to: Path | None = None,
    ) -> Path:
        """Record the next run.

        With `attrs` or `append_to` that is a stepped run, which ends if its recording fails, and
        which takes over the labels of a recording that was armed before. With `append_to`, frames
        whose `seq` the recording has are skipped.
        """
        if append_to is not None:
            products = {*(products or ()), *open_recording(append_to).products} or None
        request = Record(products=None if products is None else tuple(products), frames=frames)
        stepped = attrs is not None or append_to is not None
        with self._host.lock, self._lock:
            capture = self._capture
            if stepped and capture and capture.run is None and not capture.session.ending:
                wanted = capture.products.union(request.products or ())
                labels = self._request.model_dump(include=set(Labelled.model_fields))
                request = Record(
                    products=request.products if append_to else tuple(wanted), **labels
                )
                self.disarm()
            return self._begin(request, (attrs or {}) if stepped else None, append_to).path

    def disarm(self) -> None:
        """Undo `arm`, if no run has begun since."""
        with self._host.lock, self._lock:
            capture = self._capture
            if capture is None or capture.run is not None:
                return
            self._capture = None
            capture.stop("its run never began")
            if capture.session.closed.wait(_ANSWER_S) and not self._resumed:
                self._sessions.remove(capture.session)
                shutil.rmtree(capture.session.path)

    def close(self) -> None:
        self.disarm()
        for session in self._sessions.copy():
            session.end("stopped", "the daemon shut down")
            session.closed.wait()

    def _begin(
        self, args: Record, sweep: Mapping[str, Any] | None = None, append_to: Path | None = None
    ) -> Session:
        host, settings = self._host, self._settings
        folder = data_folder.inside(self.folder, args.folder)
        products = frozenset(args.products or settings.products)
        check_products(host.rig, tuple(products))
        with host.lock, self._lock:
            if self._capture and not self._capture.session.ending:
                raise CommandError(
                    "refused", f"{self._capture.session.path.stem} is being recorded"
                )
            if host.exclusive:
                raise CommandError("refused", f"{host.exclusive}; record afterwards")
            for name in products.intersection(host.setup.processor.refused):
                raise CommandError("refused", f"no {name}: {host.setup.processor.refused[name]}")
            trial = trial_products(host.rig, host.setup, products)
            frame_bytes = sum(product.data.nbytes for product in trial.values())
            queue_bytes = self._checked_queue(args, folder, frame_bytes, stepped=sweep is not None)
            if append_to is None:
                writer = self._create(folder, args, sweep or {})
            else:
                writer = RecordingWriter.resume(append_to, sync_interval_s=settings.sync_interval_s)
            try:
                for product in trial.values():
                    data = product.data
                    writer.declare(product.name, data.shape, data.dtype, product.dims, product.unit)
                session = self._session(writer, queue_bytes)
            except BaseException:
                writer.release()
                raise
            capture = Capture(host, session, products, args.frames, whole_run=sweep is not None)
            self._capture, self._request, self._resumed = capture, args, append_to is not None
            # A processor with a memory starts afresh, so that the recording holds all it has seen.
            afresh = host.source is not None and host.setup.processor.lookback != 0
            capture.skipped_setup = host.setup if afresh else None
            host.attach(capture)
            if afresh:
                old = host.setup
                host.setup = host.changes.setup(host.config, old.calibration, old.revision)
            return session

    def _checked_queue(self, args: Record, folder: Path, frame_bytes: int, stepped: bool) -> int:
        """Refuse what memory or the disk cannot take. Returns the size that the queue needs."""
        settings, rate_hz = self._settings, None if stepped else self._free_rate_hz()
        size = args.frames and args.frames * frame_bytes
        ensure_room(folder, settings, size or frame_bytes * max(1, _OPEN_ENDED_S * (rate_hz or 0)))
        folder.mkdir(parents=True, exist_ok=True)
        if args.burst:
            if size is None:
                raise ValueError("a burst needs a number of frames")
            self._ensure_memory(size, f"a burst of {args.frames} frames")
            return settings.memory_mb * MB
        if rate_hz and frame_bytes and not args.force:
            self._speed.ensure(folder, rate_hz * frame_bytes, size, settings.queue_mb * MB)
        return settings.queue_mb * MB

    def _free_rate_hz(self) -> float | None:
        """The rate of a source that will not wait for the disk."""
        host = self._host
        kinds = {device.kind for device in host.config.devices.values()}
        stepped = Kind.CAMERA in kinds and kinds & {Kind.FILTER, Kind.ROTATOR}
        waits = host.source.lossless if host.source else stepped
        return None if waits else host.devices.frame_source.frame_rate_hz

    def _ensure_memory(self, size: float, what: str) -> None:
        if size > self._settings.memory_mb * MB:
            raise ValueError(
                f"{what} takes {size / MB:,.0f} MB, and recording.memory_mb allows "
                f"{self._settings.memory_mb:,}"
            )

    def _create(self, folder: Path, labels: Labelled, more: Mapping[str, Any]) -> RecordingWriter:
        host = self._host
        if sum(not session.closed.is_set() for session in self._sessions) >= 2:
            raise CommandError("busy", "two recordings are still being written; try again later")
        attributes = {
            "sample": labels.sample,
            "notes": labels.notes,
            "software": f"stokesd {VERSION}",
            "simulated": host.devices.simulated,
            "devices": host.devices.identities(),
            **more,
        }
        return RecordingWriter.create(
            new_recording_path(folder, attributes["sample"]),
            rig=host.rig.name,
            attributes=attributes,
            sync_interval_s=self._settings.sync_interval_s,
        )

    def _session(self, writer: RecordingWriter, queue_bytes: int) -> Session:
        session = Session(writer, self._settings, queue_bytes, self._host.emit)
        if len(self._sessions) == self._sessions.maxlen:
            self._sessions.remove(next(old for old in self._sessions if old.closed.is_set()))
        self._sessions.append(session)
        details = {"id": writer.path.stem, "path": str(writer.path), "outcome": "unfinished"}
        self._host.emit(Notice(subject="recording", details=details))
        return session

    def _stop(self, _: NoArgs) -> dict[str, Any]:
        with self._host.lock, self._lock:
            capture = self._capture
            if capture is None or capture.run is None:
                self.disarm()
                return {"state": "idle"}
            if self._host.exclusive and not capture.session.ending:
                raise CommandError("refused", f"{self._host.exclusive}, which always records")
            capture.stop()
        capture.session.closed.wait(_ANSWER_S)
        return capture.session.status()

    def _keep_history(self, args: RecordHistory) -> dict[str, Any]:
        host, limit = self._host, self._settings.memory_mb * MB
        with self._lock:
            if args.seconds is not None:
                raw = trial_products(host.rig, host.setup, frozenset({"raw"}))["raw"]
                size = args.seconds * (self._free_rate_hz() or 0) * raw.data.nbytes
                self._ensure_memory(size, f"keeping the last {args.seconds:g} s")
            if self._history is not None and args.seconds is not None:
                self._history.seconds = args.seconds
            elif self._history is not None:
                host.detach(self._history)
                self._history = None
            elif args.seconds is not None:
                self._history = History(host, args.seconds, limit)
                host.attach(self._history)
        return {"seconds": args.seconds}

    def _save_last(self, args: RecordLast) -> dict[str, Any]:
        folder = data_folder.inside(self.folder, args.folder)
        history = self._history
        if history is None:
            raise CommandError(
                "refused",
                "no frames are being kept; set recording.history_s, "
                "or run `stokesd record keep SECONDS`, beforehand",
            )
        items = history.last(args.seconds or history.seconds)
        if not items:
            raise CommandError("refused", "no frames have been acquired since keeping began")
        size = sum(item.nbytes for item in items)
        ensure_room(folder, self._settings, size)
        with self._lock:
            session = self._session(self._create(folder, args, {"run": history.run}), size)
        for item in items:
            session.put(item)
        first, last = items[0].acquisition, items[-1].acquisition
        if lost := last.seq - first.seq + 1 - len(items):
            session.end("failed", f"the device lost {lost} frames among those that were saved")
        session.end("completed")
        session.closed.wait(_ANSWER_S)
        return {**session.status(), "seconds": (last.time_ns - first.time_ns) / 1e9}

    def _list(self, _: NoArgs) -> dict[str, Any]:
        return {"folder": str(self.folder), "recordings": data_folder.listing(self.folder)}

    def _fetch(self, args: Fetch) -> dict[str, Any]:
        sessions = self._sessions.copy()
        known = [s for s in sessions if args.recording in (None, s.path.stem)]
        if not known and args.recording is None:
            raise ValueError("this daemon has recorded nothing yet; name a recording")
        path = known[-1].path if known else data_folder.find(self.folder, args.recording or "")
        # A frame that was published a moment ago may still be on its way to the disk.
        deadline = time.monotonic() + _ANSWER_S
        while True:
            last_try = args.process or not known or known[-1].closed.is_set()
            try:
                return data_folder.fetch(path, args, self._preview)
            except ValueError:
                if last_try or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
