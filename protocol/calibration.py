"""The calibration file: named arrays, and the acquisition settings that they hold for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from stokesd.protocol.archive import Archive, ensure_readable

FORMAT_VERSION = 1
# The largest part is a flat field for each band of a sweep.
_ARCHIVE = Archive("calibration", "stokesd calibrate", max_bytes=16 * 2**30)


@dataclass(frozen=True)
class Calibration:
    """What was measured about an instrument. Each rig documents the arrays that it uses."""

    rig: str
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    acquisition: Mapping[str, Any] = field(default_factory=dict)
    """The acquisition settings in force when it was measured."""
    report: Mapping[str, Any] = field(default_factory=dict)
    """Plain values that tell each step's quality, by step."""

    def description(self) -> dict[str, Any]:
        """Everything but the arrays, as plain values."""
        return {
            "version": FORMAT_VERSION,
            "rig": self.rig,
            "acquisition": dict(self.acquisition),
            "report": dict(self.report),
        }

    @classmethod
    def described(
        cls, description: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
    ) -> "Calibration":
        """The inverse of `description`."""
        ensure_readable(description["version"], FORMAT_VERSION)
        acquisition, report = dict(description["acquisition"]), dict(description["report"])
        return cls(description["rig"], arrays, acquisition, report)

    def save(self, path: Path) -> None:
        """Write a new `.npz` file. An existing file is never replaced."""
        _ARCHIVE.save(path, self.description(), self.arrays)

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        return _ARCHIVE.load(path, cls.described)

    def ensure_fits(self, rig: str, acquisition: Mapping[str, Any]) -> None:
        """Refuse a calibration of another rig, or of other acquisition settings."""
        if rig != self.rig:
            raise ValueError(f"the calibration is for the {self.rig} rig, not for {rig}")
        now = json.loads(json.dumps(dict(acquisition)))
        then = json.loads(json.dumps(dict(self.acquisition)))
        changed = [
            f"{key} was {then[key]!r} and is {now[key]!r}"
            for key in sorted(now.keys() & then.keys())
            if now[key] != then[key]
        ]
        if changed:
            raise ValueError(
                f"the calibration was made for other acquisition settings ({'; '.join(changed)}). "
                "Restore them, or calibrate again"
            )
