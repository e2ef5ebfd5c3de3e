"""Whether a disk has the room and the speed for a recording."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from stokesd.daemon.recording.settings import MB, RecordingSettings

_ANY_DISK_BYTES_S = 20 * MB
_PROBE_BLOCK, _PROBE_BLOCKS, _PROBE_S = 4 * MB, 24, 0.5
_PROBE_ERROR = 1.25
"""A short probe reads low, so only a disk that falls short by more than this is refused."""


def room(folder: Path, settings: RecordingSettings) -> int:
    """Bytes that recordings may still take in `folder`, which need not exist yet."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free - settings.keep_free_mb * MB


def ensure_room(folder: Path, settings: RecordingSettings, size: float) -> None:
    if size > (left := room(folder, settings)):
        raise ValueError(
            f"the recording needs {size / MB:,.0f} MB, and the disk of {folder} has "
            f"{max(left, 0) / MB:,.0f} MB beyond the {settings.keep_free_mb} MB that are kept free"
        )


class Gauge:
    """`room`, measured on a thread of its own: asking a stalled disk may never return."""

    def __init__(self, folder: Path, settings: RecordingSettings) -> None:
        self._folder, self._settings = folder, settings
        self._room: int | None = None
        self._measuring = threading.Lock()
        self._measured_at = 0.0
        self._refresh()

    @property
    def room(self) -> int | None:
        if time.monotonic() - self._measured_at > 1:
            self._refresh()
        return self._room

    def _refresh(self) -> None:
        def measure() -> None:
            with suppress(OSError):
                self._room = max(room(self._folder, self._settings), 0)
            self._measured_at = time.monotonic()
            self._measuring.release()

        if self._measuring.acquire(blocking=False):
            threading.Thread(target=measure, name="gauge", daemon=True).start()


def write_rate(folder: Path) -> float:
    """Bytes a second that reach the disk."""
    block = os.urandom(_PROBE_BLOCK)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        began, written = time.perf_counter(), 0
        while written < _PROBE_BLOCKS * _PROBE_BLOCK and time.perf_counter() - began < _PROBE_S:
            written += file.write(block)
        # A recording syncs while it writes, so the slower of the two sets its pace.
        cached = time.perf_counter()
        os.fsync(file.fileno())
        return written / max(cached - began, time.perf_counter() - cached)


class SpeedCheck:
    """Remembers each disk's best speed, and measures again before it refuses."""

    def __init__(self) -> None:
        self._best: dict[int, float] = {}

    def ensure(self, folder: Path, rate: float, size: float | None, queue_bytes: int) -> None:
        """Refuse `size` bytes (None for no end) at `rate`, if the queue would overflow."""
        needed = rate if size is None else rate * (1 - queue_bytes / size)
        disk = folder.stat().st_dev
        for _ in range(3):
            if needed <= max(_ANY_DISK_BYTES_S, _PROBE_ERROR * self._best.get(disk, 0)):
                return
            self._best[disk] = max(self._best.get(disk, 0), write_rate(folder))
        if needed > _PROBE_ERROR * self._best[disk]:
            raise ValueError(
                f"the recording takes {rate / MB:,.0f} MB/s, and the disk of {folder} wrote "
                f"{self._best[disk] / MB:,.0f} MB/s. Use a faster disk, a lower rate or fewer "
                "products; record a burst into memory; or force it"
            )
