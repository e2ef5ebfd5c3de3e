"""Reading recordings: `open_recording(path)["entropy"][0]` is a frame."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from stokesd.protocol.calibration import Calibration
from stokesd.protocol.recording_store import (
    FORMAT_VERSION,
    METADATA,
    CorruptFrame,
    open_array,
    read_metadata,
    staging_folder,
)
from stokesd.protocol.recording_track import Entry, Track


class Recording:
    """A recording as it was when opened. It may still be growing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise ValueError(f"{path} does not exist")
        try:
            self.attributes: Mapping[str, Any] = read_metadata(path)["attributes"]
            newer = self.attributes["format_version"] > FORMAT_VERSION
            self.id: str = self.attributes["id"]
            self.rig: str = self.attributes["rig"]
            self.outcome: str = self.attributes["outcome"]
            """`unfinished`, `completed`, `stopped` or `failed`."""
            self.reason: str = self.attributes["reason"]
            self.revisions = sorted(map(int, self.attributes["settings"]))
        except (KeyError, TypeError, ValueError, OSError) as error:
            if inside := list_recordings(path):
                message = f"{path} holds recordings; name one, such as {inside[-1]}"
                raise ValueError(message) from None
            raise ValueError(
                f"{path} is not a stokesd recording, which is a folder named <id>.zarr"
            ) from error
        if newer:
            raise ValueError(f"{path} has a format that needs a newer stokesd")
        self.products = sorted(data.parent.parent.name for data in path.glob(f"*/data/{METADATA}"))

    def __getitem__(self, product: str) -> Track:
        if product not in self.products:
            held = ", ".join(self.products) or "no frames"
            raise ValueError(f"{self.path} has no product {product!r}; it holds {held}")
        return Track(self.path / product)

    def __contains__(self, product: str) -> bool:
        return product in self.products

    def __iter__(self) -> Iterator[str]:
        return iter(self.products)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(self[product])} {product}" for product in self)
        return f"<Recording {self.id} of {self.rig}, {self.outcome}: {counts or 'no frames'}>"

    @property
    def being_written(self) -> bool:
        """Tells a recording in progress from one that a crash left unfinished."""
        lock = staging_folder(self.path) / "lock"
        try:
            if lock.exists():
                with FileLock(lock, timeout=0):
                    pass
        except Timeout:
            return True
        except OSError:  # A folder that we may only read.
            pass
        return False

    def settings(self, revision: int | None = None) -> Mapping[str, Any]:
        """The settings that frames name by `revision`; by default the first."""
        settings: Mapping[str, Any] = self._by_revision("settings", revision) or {}
        return settings

    def calibration(self, revision: int | None = None) -> Calibration | None:
        """The calibration in force at `revision`, by default the first, if there was one."""
        where = self._by_revision("calibration", revision)
        if where is None:
            return None
        group = self.path / "calibration" / Path(where).name
        arrays = {
            path.name: np.asarray(open_array(path)[...])
            for path in sorted(group.iterdir())
            if path.is_dir()
        }
        return Calibration.described(read_metadata(group)["attributes"], arrays)

    def _by_revision(self, attribute: str, revision: int | None) -> Any:
        if revision is None:
            return self.attributes[attribute].get(str(min(self.revisions, default=0)))
        if revision not in self.revisions:  # It may have been added since.
            self.attributes = read_metadata(self.path)["attributes"]
            self.revisions = sorted(map(int, self.attributes["settings"]))
        if self.revisions and revision not in self.revisions:
            raise ValueError(f"{self.path} has no revision {revision} of its settings")
        return self.attributes[attribute].get(str(revision))


def open_recording(path: str | Path) -> Recording:
    """Open `DIR/<id>.zarr`, finished or not."""
    return Recording(Path(path))


def is_recording(path: Path) -> bool:
    return (path / METADATA).is_file()


def list_recordings(folder: Path) -> list[Path]:
    """The recordings in a folder, by name, which puts the oldest first."""
    return sorted(path for path in folder.glob("*.zarr") if is_recording(path))


__all__ = [
    "CorruptFrame",
    "Entry",
    "Recording",
    "Track",
    "is_recording",
    "list_recordings",
    "open_recording",
]
