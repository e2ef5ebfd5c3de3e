"""The recording that a job writes, and the note in it of how far the job has come."""

import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from stokesd.daemon.acquisition import Product
from stokesd.daemon.offline.job import Job, Stretch
from stokesd.daemon.offline.work import Result
from stokesd.daemon.recording.contents import append_product, revision_settings, trial_products
from stokesd.protocol.events import Outcome
from stokesd.protocol.recording import is_recording, open_recording
from stokesd.protocol.recording_writer import RecordingWriter
from stokesd.protocol.version import VERSION

_COMMIT_INTERVAL_S = 1.0
_MAX_LISTED = 1000
_INHERITED = ("sample", "notes", "simulated", "devices", "run", "sweep")


def output_path(job: Job, where: Path) -> Path:
    """`where` if it ends in .zarr; or else a name in that folder that only this job would get."""
    if where.suffix == ".zarr":
        return where
    return where / f"{job.source.resolve().stem[:80]}-{job.fingerprint()[:8]}.zarr"


def is_done(job: Job, path: Path) -> bool:
    """Refuses a path that holds anything but this job's own result."""
    if not path.exists():
        return False
    held = open_recording(path) if is_recording(path) else None
    if held is None or held.attributes.get("job") != job.fingerprint():
        raise ValueError(
            f"{path} exists, and is not from this input with these settings; "
            "it is never overwritten, so choose another --output"
        )
    return held.outcome == "completed"


class Output:
    """Begins the recording, or takes it up at its last checkpoint."""

    def __init__(self, job: Job, path: Path) -> None:
        self._job = job
        self._writer = RecordingWriter.resume(path) if path.exists() else self._create(path)
        progress = self._writer.attributes["progress"]
        self._writer.truncate(progress["written"])
        self.done: int = progress["done"]
        self.corrupt_count: int = progress["corrupt_count"]
        self._corrupt: dict[str, str] = dict(progress["corrupt"])
        self._unsynced: deque[tuple[int, dict[str, Any]]] = deque()
        self._committed_at = time.monotonic()
        self._stretch: Stretch | None = None
        self._blanks: list[Product] | None = None

    def _create(self, path: Path) -> RecordingWriter:
        job, recording = self._job, self._job.frames.recording
        theirs = recording.attributes if recording is not None else {}
        attributes = {
            **{key: theirs[key] for key in _INHERITED if key in theirs},
            "software": f"stokesd {VERSION}",
            "source": {"path": job.source.resolve(), "frames": len(job.frames)},
            "layout": job.layout.model_dump(exclude_defaults=True),
            "job": job.fingerprint(),
            "progress": {"done": 0, "written": {}, "corrupt": {}, "corrupt_count": 0},
        }
        return RecordingWriter.create(path, rig=job.rig.name, attributes=attributes)

    def write(self, stretch: Stretch, result: Result) -> None:
        recipe, entry = stretch.recipe, result.entry
        if stretch is not self._stretch:
            settings = revision_settings(recipe.setup(1))
            self._writer.add_revision(recipe.revision, settings, recipe.calibration)
            self._stretch, self._blanks = stretch, None
        for product in self._placeholders(stretch, result) if result.problem else result.products:
            append_product(
                self._writer, product, entry.seq, entry.time_ns, recipe.revision, not result.problem
            )
        if result.problem:
            self.corrupt_count += 1
            if len(self._corrupt) < _MAX_LISTED:
                self._corrupt[str(result.index)] = result.problem
        self.done = result.index + 1
        if time.monotonic() - self._committed_at > _COMMIT_INTERVAL_S:
            self._checkpoint()

    def close(self, outcome: Outcome, reason: str = "") -> None:
        """After a failure the last checkpoint stands, since a frame may be written in part."""
        try:
            if outcome != "failed":
                self._writer.commit()
                self._writer.sync()
                self._writer.describe(progress=self._now())
        except OSError as error:
            self._writer.close("failed", str(error))
            raise
        self._writer.close(outcome, reason)

    def _now(self) -> dict[str, Any]:
        return {
            "done": self.done,
            "written": self._writer.frames,
            "corrupt": dict(self._corrupt),
            "corrupt_count": self.corrupt_count,
        }

    def _checkpoint(self) -> None:
        """Note only what has reached the disk, so that resuming is right after a power cut too."""
        self._writer.commit()
        self._committed_at = time.monotonic()
        self._unsynced.append((time.monotonic_ns(), self._now()))
        safe = None
        while self._unsynced and self._unsynced[0][0] < self._writer.synced_until_ns:
            safe = self._unsynced.popleft()[1]
        if safe is not None:
            self._writer.describe(progress=safe)

    def _placeholders(self, stretch: Stretch, result: Result) -> list[Product]:
        """Blank frames that keep each one-for-one product in step with the input."""
        if self._blanks is None:
            setup = stretch.recipe.setup(self._job.threads)
            self._blanks = list(trial_products(self._job.rig, setup, self._job.products).values())
        meta = {**result.entry.meta, "problem": result.problem}
        return [
            Product(
                p.name,
                np.full_like(p.data, np.nan if p.data.dtype.kind in "fc" else 0),
                p.dims,
                p.unit,
                meta,
            )
            for p in self._blanks
        ]
