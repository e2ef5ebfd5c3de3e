"""Writing a recording, so that it is valid at every instant."""

import json
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Self

from filelock import FileLock, Timeout
from numpy.typing import DTypeLike, NDArray

from stokesd.protocol.calibration import Calibration
from stokesd.protocol.events import Outcome
from stokesd.protocol.recording import open_recording
from stokesd.protocol.recording_store import (
    FORMAT_VERSION,
    METADATA,
    Files,
    make_array,
    make_group,
    read_metadata,
    staging_folder,
    to_json,
)
from stokesd.protocol.recording_track_writer import TrackWriter

SYNC_INTERVAL_S = 1.0
_RESERVE_BYTES = 1 << 20
_PRODUCT_NAME = re.compile(r"(?!calibration$)[a-z][a-z0-9_]*")


def new_recording_path(folder: Path, sample: str = "") -> Path:
    """`folder/<id>.zarr`, where the id has the time, a harmless form of `sample`, and is unique."""
    words = re.findall(r"[A-Za-z0-9]+", sample[:40])
    return folder / (
        "-".join([time.strftime("%Y%m%d-%H%M%S"), *words, os.urandom(3).hex()]) + ".zarr"
    )


class RecordingWriter:
    """Make one with `create` or `resume`. Use it from one thread; any thread may `describe`.

    `append` writes a frame, and `commit` makes it part of the recording. A recording that is
    not closed stays marked as unfinished.
    """

    def __init__(self, path: Path, sync_interval_s: float) -> None:
        self.path = path
        self.synced_until_ns = 0
        """What was committed before this `time.monotonic_ns` has reached the disk."""
        self._sync_interval_s = sync_interval_s
        self._files = Files(staging_folder(path))
        self._files.staging.mkdir(parents=True, exist_ok=True)
        self._owner = FileLock(self._files.staging / "lock", thread_local=False)
        try:
            self._owner.acquire(timeout=0.2)
        except Timeout:
            raise ValueError(f"{path} is being written by another process") from None
        self._tracks: dict[str, TrackWriter] = {}
        self._attributes_lock = Lock()
        self._metadata: dict[str, Any] = {}
        self._calibration: tuple[Calibration, int] | None = None
        self._syncing: Thread | None = None
        self._sync_error: OSError | None = None
        self._sync_due = time.monotonic() + sync_interval_s

    @classmethod
    def create(
        cls,
        path: Path,
        *,
        rig: str,
        attributes: Mapping[str, Any] | None = None,
        sync_interval_s: float = SYNC_INTERVAL_S,
    ) -> Self:
        """Begin a recording at `path`, which must not exist. `attributes` are plain values."""
        if os.path.lexists(path):
            raise FileExistsError(f"{path} exists, and a recording is never overwritten")
        writer = cls(path, sync_interval_s)
        try:
            writer._prepare_staging()
            draft = writer._files.draft_group(
                {
                    **(attributes or {}),
                    "format": "stokesd-recording",
                    "format_version": FORMAT_VERSION,
                    "id": path.stem,
                    "rig": rig,
                    "created": datetime.now().astimezone().isoformat(timespec="seconds"),
                    "outcome": "unfinished",
                    "reason": "",
                    "settings": {},
                    "calibration": {},
                }
            )
            make_group(draft / "calibration")
            writer._files.publish(draft, path)
            writer._metadata = read_metadata(path)
        except BaseException:
            writer.release()
            raise
        return writer

    @classmethod
    def resume(cls, path: Path, *, sync_interval_s: float = SYNC_INTERVAL_S) -> Self:
        """Go on with a recording that is not complete, after its last committed frames."""
        if open_recording(path).outcome == "completed":
            raise ValueError(f"{path} is complete, and a recording is never overwritten")
        writer = cls(path, sync_interval_s)
        try:
            writer._prepare_staging()
            writer._metadata = read_metadata(path)
            for product in open_recording(path).products:
                track = writer._tracks[product] = TrackWriter(writer._files, path / product)
                track.truncate(track.committed)
            writer.describe(outcome="unfinished", reason="")
        except BaseException:
            writer.release()
            raise
        return writer

    @property
    def attributes(self) -> Mapping[str, Any]:
        return dict(self._metadata["attributes"])

    @property
    def frames(self) -> dict[str, int]:
        """How many frames of each product are committed."""
        return {product: track.committed for product, track in list(self._tracks.items())}

    @property
    def last_progress(self) -> float:
        """When the disk last finished something for us, by `time.monotonic`."""
        return self._files.last_progress

    def describe(self, **attributes: Any) -> None:
        """Add or replace attributes of the group, all at once."""
        with self._attributes_lock:
            text = to_json({**self._metadata, "attributes": {**self.attributes, **attributes}})
            self._files.replace(self.path / METADATA, text.encode(), durable=True)
            self._metadata = json.loads(text)

    def add_revision(
        self, revision: int, settings: Mapping[str, Any], calibration: Calibration | None = None
    ) -> None:
        """Store the settings and calibration that frames name by `revision`, before they do."""
        calibrations = dict(self.attributes["calibration"])
        if calibration is not None:
            calibrations[str(revision)] = f"calibration/{self._store(calibration)}"
        self.describe(
            settings={**self.attributes["settings"], str(revision): settings},
            calibration=calibrations,
        )

    def declare(
        self,
        product: str,
        shape: Sequence[int],
        dtype: DTypeLike,
        dims: Sequence[str],
        unit: str = "",
    ) -> None:
        """Make a product's empty arrays, if need be. Its first frame does that otherwise."""
        if product in self._tracks:
            return
        if not _PRODUCT_NAME.fullmatch(product):
            raise ValueError(f"{product!r} cannot be the name of a product")
        self._tracks[product] = TrackWriter.create(
            self._files, self.path / product, shape, dtype, dims, unit
        )

    def append(
        self,
        product: str,
        data: NDArray[Any],
        *,
        seq: int,
        time_ns: int,
        dims: Sequence[str],
        unit: str = "",
        revision: int = 0,
        valid: bool = True,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        """Write a frame. The log keeps `meta` as JSON, and each number in it as a column too."""
        self.declare(product, data.shape, data.dtype, dims, unit)
        entry = {"seq": seq, "time_ns": time_ns, "revision": revision, "valid": valid}
        self._tracks[product].append(data, entry, meta or {})

    def commit(self) -> None:
        """From now on the appended frames survive a kill. Begins a sync to disk if one is due.

        A sync runs beside the writes that follow, but the next one waits for it.
        """
        for track in self._tracks.values():
            track.commit()
        if time.monotonic() >= self._sync_due:
            self._finish_sync()
            self._sync_due = time.monotonic() + self._sync_interval_s
            self._syncing = Thread(target=self._sync_aside, name="recording-sync", daemon=True)
            self._syncing.start()

    def sync(self) -> None:
        """Wait until the disk holds all that is committed."""
        self._finish_sync()
        self._files.sync()

    def truncate(self, frames: Mapping[str, int]) -> None:
        """Go back to the lengths that `frames` once gave."""
        for product, track in self._tracks.items():
            track.truncate(min(frames.get(product, 0), track.committed))

    def close(self, outcome: Outcome = "completed", reason: str = "") -> None:
        """Commit, sync and mark the outcome. If that fails, mark it as failed, and raise."""
        try:
            (self._files.staging / "reserve").unlink(missing_ok=True)
            self.commit()
            for track in self._tracks.values():
                track.truncate(track.committed)
            self.sync()
            self.describe(outcome=outcome, reason=reason)
            self.sync()
        except OSError as error:
            with suppress(OSError):
                self.describe(outcome="failed", reason=reason or str(error))
            raise
        finally:
            self.release()

    def release(self) -> None:
        """Let go of the recording and leave it as it is."""
        if self._owner.is_locked:
            self._owner.release()
            shutil.rmtree(self._files.staging, ignore_errors=True)

    def _prepare_staging(self) -> None:
        self._files.clear_staging(keep="lock")
        # Given back at the end, so that even a full disk has room for the outcome.
        (self._files.staging / "reserve").write_bytes(os.urandom(_RESERVE_BYTES))

    def _store(self, calibration: Calibration) -> int:
        if self._calibration is None or self._calibration[0] is not calibration:
            number = sum(path.is_dir() for path in (self.path / "calibration").iterdir())
            draft = self._files.draft_group(calibration.description())
            for name, values in calibration.arrays.items():
                dims = [f"{name}_{axis}" for axis in range(values.ndim)]
                chunks = [max(length, 1) for length in values.shape]
                make_array(draft / name, values.shape, chunks, values.dtype, dims)[...] = values
            self._files.publish(draft, self.path / "calibration" / str(number))
            self._calibration = calibration, number
        return self._calibration[1]

    def _sync_aside(self) -> None:
        try:
            began = time.monotonic_ns()
            self._files.sync()
            self.synced_until_ns = began
        except OSError as error:
            self._sync_error = error

    def _finish_sync(self) -> None:
        if self._syncing is not None:
            self._syncing.join()
        if self._sync_error is not None:
            raise self._sync_error
