"""The recorder and its commands."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stokesd.daemon.config import check_products
from stokesd.daemon.offline.preview import Preview
from stokesd.daemon.ports import Command
from stokesd.daemon.recording import folder as data_folder
from stokesd.daemon.recording.contents import trial_products
from stokesd.daemon.recording.disk import Gauge, ensure_room
from stokesd.daemon.recording.session import Session
from stokesd.daemon.recording.sessions import Sessions
from stokesd.daemon.recording.settings import MB
from stokesd.daemon.recording.taps import Capture, History
from stokesd.protocol import CommandError
from stokesd.protocol.commands import NoArgs
from stokesd.protocol.recording import open_recording
from stokesd.protocol.recording_commands import Fetch, Labelled, Record, RecordHistory, RecordLast
from stokesd.protocol.recording_writer import RecordingWriter

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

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
        self._preview = Preview()
        self._gauge = Gauge(self.folder, self._settings)
        self._capture: Capture | None = None
        self._request = Record()
        self._history: History | None = None
        self._sessions = Sessions(host)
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
        recent = [session.status() for session in self._sessions]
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
        with self._host.lock:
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
        with self._host.lock:
            capture = self._capture
            if capture is None or capture.run is not None:
                return
            self._capture = None
            self._host.detach(capture)
        self._sessions.call_off(capture.session)

    def close(self) -> None:
        self.disarm()
        for session in self._sessions:
            session.end("stopped", "the daemon shut down")
            session.closed.wait()

    def _begin(
        self, args: Record, sweep: Mapping[str, Any] | None = None, append_to: Path | None = None
    ) -> Session:
        host, sessions, stepped = self._host, self._sessions, sweep is not None
        folder = data_folder.inside(self.folder, args.folder)
        products = frozenset(args.products or self._settings.products)
        self._ensure_possible(products)
        expected = trial_products(host.rig, host.setup, products).values()
        queue_bytes = sessions.queue_for(
            args, folder, sum(p.data.nbytes for p in expected), stepped
        )
        if append_to is None:
            writer = sessions.create(folder, args, sweep or {})
        else:
            writer = RecordingWriter.resume(
                append_to, sync_interval_s=self._settings.sync_interval_s
            )
        session = sessions.open(writer, queue_bytes, expected)
        try:
            with host.lock:
                self._ensure_possible(products)
                self._request = args
                self._attach(Capture(host, session, products, args.frames, whole_run=stepped))
        except CommandError:
            sessions.call_off(session)
            raise
        return session

    def _ensure_possible(self, products: frozenset[str]) -> None:
        host, capture = self._host, self._capture
        check_products(host.rig, tuple(products))
        if capture and not capture.session.ending:
            raise CommandError("refused", f"{capture.session.path.stem} is being recorded")
        if host.exclusive:
            raise CommandError("refused", f"{host.exclusive}; record afterwards")
        for name in products.intersection(refused := host.setup.processor.refused):
            raise CommandError("refused", f"no {name}: {refused[name]}")

    def _attach(self, capture: Capture) -> None:
        """A processor with a memory starts afresh, so that the recording holds all that it saw."""
        host, old = self._host, self._host.setup
        afresh = host.source is not None and old.processor.lookback != 0
        setup = host.changes.setup(host.config, old.calibration, old.revision) if afresh else old
        self._capture, capture.skipped_setup = capture, old if afresh else None
        host.attach(capture)
        host.setup = setup

    def _stop(self, _: NoArgs) -> dict[str, Any]:
        self.disarm()
        if (capture := self._capture) is None:
            return {"state": "idle"}
        if capture.whole_run and not capture.session.ending:
            raise CommandError("refused", "a sweep always records; stop the sweep instead")
        capture.stop()
        capture.session.closed.wait(_ANSWER_S)
        return capture.session.status()

    def _keep_history(self, args: RecordHistory) -> dict[str, Any]:
        host, limit = self._host, self._settings.memory_mb * MB
        with host.lock:
            if args.seconds is not None:
                raw = trial_products(host.rig, host.setup, frozenset({"raw"}))["raw"]
                size = args.seconds * (self._sessions.free_rate_hz() or 0) * raw.data.nbytes
                self._sessions.ensure_memory(size, f"keeping the last {args.seconds:g} s")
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
        session = self._sessions.open(
            self._sessions.create(folder, args, {"run": history.run}), size
        )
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
        known = [s for s in self._sessions if args.recording in (None, s.path.stem)]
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
