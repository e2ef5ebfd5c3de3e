"""Picking a sweep up again from its recording."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stokesd.daemon.rigs.lctf.engine import Engine
from stokesd.daemon.rigs.lctf.schedule import Schedule
from stokesd.drivers.kinds import RawFrame
from stokesd.protocol.recording import list_recordings, open_recording
from stokesd.protocol.recording_writer import RecordingWriter
from stokesd.protocol.strict import validate
from stokesd.protocol.sweep import Sweep


def newest_sweep(folder: Path) -> Path:
    for path in reversed(list_recordings(folder)):
        if "sweep" in open_recording(path).attributes:
            return path
    raise ValueError(f"no sweep is paused, and {folder} has no recording of one")


class Unfinished:
    """The raw frames are the record of what is done.

    Those of the repeats that lack any product go through the processor once more, which restores
    its state and makes up what is missing; the recorder skips what it already has.
    """

    def __init__(self, path: Path) -> None:
        self.recording = recording = open_recording(path)
        if "sweep" not in recording.attributes:
            raise ValueError(f"{recording.id} is not the recording of a sweep")
        if recording.outcome == "completed":
            raise ValueError(f"{recording.id} is complete, and there is nothing to resume")
        plan = validate(Sweep, recording.attributes["sweep"], "the recording's sweep")
        self.schedule = Schedule(plan, int(recording.attributes["sweep_block"]))
        self.done = self.first_seq = 0
        self._replayed, self._kept = range(0), dict.fromkeys(recording.products, 0)
        if "raw" not in recording or not len(raw := recording["raw"]):
            return
        seq = raw.column("seq")
        self.done = int(raw.column("step").max()) + 1
        # A crash can leave a product on disk without all of the raw frames that it came from.
        self._kept = {
            name: int(np.searchsorted(recording[name].column("seq"), seq[-1], "right"))
            for name in recording
            if len(recording[name])
        }
        bands = min(self._kept.get(name, 0) for name in plan.products if name != "raw")
        first = int(np.searchsorted(raw.column("repeat"), bands // self.schedule.bands))
        self._replayed = range(first, len(raw))
        self.first_seq = int(seq[-1]) + 1 - len(self._replayed)

    def trim(self) -> None:
        """Drop products whose steps will be taken again."""
        if any(kept < len(self.recording[name]) for name, kept in self._kept.items()):
            writer = RecordingWriter.resume(self.recording.path)
            try:
                writer.truncate(self._kept)
            finally:
                writer.release()

    def frames(self, engine: Engine) -> Iterator[RawFrame]:
        """The frames to process again. The engine takes over their exposures."""
        if not self._replayed:
            return
        raw = self.recording["raw"]
        for index in self._replayed:
            entry = raw.entry(index)
            if entry.meta["role"] != "dark":
                engine.exposures.adopt(entry.meta["band"], entry.meta["exposure_s"])
            yield RawFrame(raw[index], entry.time_ns, meta=entry.meta)
