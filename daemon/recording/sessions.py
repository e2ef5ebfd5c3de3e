"""The daemon's recent recordings, and what is checked before another begins."""

from __future__ import annotations

import shutil
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stokesd.daemon.acquisition import Product
from stokesd.daemon.recording.disk import SpeedCheck, ensure_room
from stokesd.daemon.recording.session import Session
from stokesd.daemon.recording.settings import MB
from stokesd.drivers.kinds import Kind
from stokesd.protocol import CommandError, Notice
from stokesd.protocol.recording_commands import Labelled, Record
from stokesd.protocol.recording_writer import RecordingWriter, new_recording_path
from stokesd.protocol.version import VERSION

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_OPEN_ENDED_S = 5.0
"""A recording without an end needs room for at least this long."""
_KEPT, _AT_ONCE = 10, 2


class Sessions:
    """Its methods touch the disk, so a command calls them with none of the daemon's locks held."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = host.config.recording
        self._speed = SpeedCheck()
        self._lock = threading.Lock()
        self._recent: deque[Session] = deque()

    def __iter__(self) -> Iterator[Session]:
        """The oldest first."""
        return iter(self._recent.copy())

    def free_rate_hz(self) -> float | None:
        """The sustained rate of a source that will not wait for the disk, where that is known."""
        host, device = self._host, self._host.devices.frame_source
        kinds = {entry.kind for entry in host.config.devices.values()}
        stepped = Kind.CAMERA in kinds and kinds & {Kind.FILTER, Kind.ROTATOR}
        waits = source.lossless if (source := host.source) else stepped
        return None if waits or getattr(device, "dead_time", False) else device.frame_rate_hz

    def ensure_memory(self, size: float, what: str) -> None:
        if size > self._settings.memory_mb * MB:
            raise ValueError(
                f"{what} takes {size / MB:,.0f} MB, and recording.memory_mb allows "
                f"{self._settings.memory_mb:,}"
            )

    def queue_for(self, args: Record, folder: Path, frame_bytes: int, stepped: bool) -> int:
        """Refuse what memory or the disk cannot take. Returns the size that the queue needs."""
        settings, rate_hz = self._settings, None if stepped else self.free_rate_hz()
        size = args.frames and args.frames * frame_bytes
        ensure_room(folder, settings, size or frame_bytes * max(1, _OPEN_ENDED_S * (rate_hz or 0)))
        folder.mkdir(parents=True, exist_ok=True)
        if args.burst:
            if size is None:
                raise ValueError("a burst needs a number of frames")
            self.ensure_memory(size, f"a burst of {args.frames} frames")
            return settings.memory_mb * MB
        if rate_hz and frame_bytes and not args.force:
            self._speed.ensure(folder, rate_hz * frame_bytes, size, settings.queue_mb * MB)
        return settings.queue_mb * MB

    def create(self, folder: Path, labels: Labelled, more: Mapping[str, Any]) -> RecordingWriter:
        host = self._host
        if sum(not session.closed.is_set() for session in self) >= _AT_ONCE:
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

    def open(
        self, writer: RecordingWriter, queue_bytes: int, expected: Iterable[Product] = ()
    ) -> Session:
        try:
            for product in expected:
                data = product.data
                writer.declare(product.name, data.shape, data.dtype, product.dims, product.unit)
            session = Session(writer, self._settings, queue_bytes, self._host.emit)
        except BaseException:
            writer.release()
            raise
        with self._lock:
            self._recent.append(session)
            for old in [each for each in self if each.closed.is_set()][:-_KEPT]:
                self._recent.remove(old)
        details = {"id": writer.path.stem, "path": str(writer.path), "outcome": "unfinished"}
        self._host.emit(Notice(subject="recording", details=details))
        return session

    def call_off(self, session: Session) -> None:
        """End a session that was given no frame. Its recording goes, unless it holds some."""
        session.end("stopped", "its run never began")
        session.closed.wait()
        if not session.status()["frames"]:
            with self._lock:
                self._recent.remove(session)
            shutil.rmtree(session.path)
