"""A file, a folder of files or a recording, played as a device."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Self

from pydantic import PositiveFloat, model_validator

from stokesd.drivers.files import Frames, Layout, open_frames
from stokesd.drivers.kinds import (
    DeviceDisconnected,
    DeviceFault,
    EndOfData,
    FrameFormat,
    Identity,
    Kind,
    RawFrame,
    Unsupported,
    pause,
)
from stokesd.protocol.calibration import Calibration
from stokesd.protocol.recording import CorruptFrame, Recording

log = logging.getLogger(__name__)


class ReplaySettings(Layout):
    """Unpaced, a replay goes as fast as its consumers and they get every frame."""

    path: Path
    paced: bool = False
    """Keep the intervals of a recording."""
    frame_rate_hz: PositiveFloat | None = None
    """Pace any input at this rate."""
    loop: bool = False

    @model_validator(mode="after")
    def _has_one_pace(self) -> Self:
        if self.paced and self.frame_rate_hz is not None:
            raise ValueError("set paced or frame_rate_hz, not both")
        return self


class Replay:
    """Frames carry the time of their replay; `recorded_time_ns` in `meta` is the original."""

    kind = Kind.REPLAY
    Settings = ReplaySettings

    def __init__(self, name: str, settings: ReplaySettings) -> None:
        self.name = name
        self.settings = settings
        self.frame_rate_hz = settings.frame_rate_hz
        self.on_calibration: Callable[[], None] = lambda: None
        """Called just before a frame is delivered that has another `calibration`."""
        self._opened: Frames | None = None
        self._revision: int | None = None
        self._next = 0
        self._due = 0.0

    def open(self, cancel: Event) -> Identity:
        self.close()
        try:
            frames = self._opened = open_frames(self.settings.path, self.settings)
            span_s = (frames.entry(len(frames) - 1).time_ns - frames.entry(0).time_ns) / 1e9
        except (ValueError, OSError) as error:
            raise Unsupported(self.name, str(error)) from error
        if self.settings.paced:
            if span_s <= 0:
                raise Unsupported(
                    self.name, f"{self.settings.path} has no frame times", "Set frame_rate_hz"
                )
            self.frame_rate_hz = (len(frames) - 1) / span_s
        if self._revision is None:
            self._revision = frames.entry(0).revision
        simulated = frames.recording is not None and frames.recording.attributes.get("simulated")
        return Identity(
            "stokesd",
            "replay",
            self.settings.path.name,
            simulated=bool(simulated),
            limits={"frames": len(frames)},
        )

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()
        self._opened = None

    @property
    def _frames(self) -> Frames:
        if self._opened is None:
            raise DeviceDisconnected(self.name, f"{self.settings.path} is not open")
        return self._opened

    @property
    def format(self) -> FrameFormat:
        return self._frames.format

    @property
    def recording(self) -> Recording | None:
        """What is being replayed, if it is a recording."""
        return self._frames.recording

    @property
    def calibration(self) -> Calibration | None:
        """The one that the latest frame was recorded with; before any, the first frame's."""
        return self.recording.calibration(self._revision) if self.recording is not None else None

    def start(self) -> None:
        self._next = 0
        self._due = time.monotonic()

    def read(self, cancel: Event) -> RawFrame:
        """A corrupt frame is logged and counted as lost."""
        frames = self._frames
        for lost in range(len(frames)):
            if self._next >= len(frames) and not self.settings.loop:
                if lost:
                    break
                raise EndOfData
            index = self._next % len(frames)
            # A consumer that comes late is not sent a burst to catch up.
            due = max(self._due + self._interval_s(index), time.monotonic() - 0.1)
            pause(due - time.monotonic(), cancel)
            self._next, self._due = self._next + 1, due
            try:
                data = frames.read(index)
            except CorruptFrame as error:
                log.warning("%s: frame %d is skipped: %s", self.name, index, error)
                problem = str(error)
                continue
            entry = frames.entry(index)
            self._move_to(entry.revision)
            meta = {"recorded_time_ns": entry.time_ns} if entry.time_ns else {}
            return RawFrame(data, time.time_ns(), lost, {**meta, **entry.meta})
        raise DeviceFault(self.name, f"no frame that is left can be read: {problem}")

    def stop(self) -> None:
        pass

    def _move_to(self, revision: int) -> None:
        earlier, self._revision = self._revision, revision
        stored = self.recording.attributes["calibration"] if self.recording is not None else {}
        if stored.get(str(earlier)) != stored.get(str(revision)):
            try:
                self.on_calibration()
            except BaseException:
                self._revision = earlier
                raise

    def _interval_s(self, index: int) -> float:
        if self.frame_rate_hz is None:
            return 0
        if self.settings.paced and index:
            earlier = self._frames.entry(index - 1).time_ns
            return (self._frames.entry(index).time_ns - earlier) / 1e9
        return 1 / self.frame_rate_hz
