"""The calibration file: named arrays, and the acquisition settings that they hold for."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
_DESCRIPTION = "stokesd_calibration"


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
        if description["version"] > FORMAT_VERSION:
            raise ValueError(f"its format, version {description['version']}, needs a newer stokesd")
        return cls(description["rig"], arrays, description["acquisition"], description["report"])

    def save(self, path: Path) -> None:
        """Write a new `.npz` file. An existing file is never replaced."""
        entries: dict[str, Any] = {**self.arrays, _DESCRIPTION: json.dumps(self.description())}
        with path.open("xb") as file:
            np.savez(file, allow_pickle=False, **entries)

    @classmethod
    def load(cls, path: Path) -> "Calibration":
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as entries:
                arrays = dict(entries)
            return cls.described(json.loads(str(arrays.pop(_DESCRIPTION))), arrays)
        except (KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} is not a stokesd calibration; make one with `stokesd calibrate`"
            ) from error
        except ValueError as error:
            raise ValueError(f"{path} cannot be read: {error}") from error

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
