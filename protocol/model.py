"""The file of a one-shot model: its weights as plain arrays, and what it was trained for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stokesd.protocol.archive import Archive, Arrays, ensure_readable
from stokesd.protocol.strict import Strict, validate

FORMAT_VERSION = 1
_ARCHIVE = Archive("model", "stokesd train", max_bytes=64 * 2**20)
_SAME_BAND_NM = 0.5
_SAME_ROW = 0.01
"""About 0.3 degrees of the waveplate's angle."""


class Trained(Strict):
    """What a model is valid for."""

    architecture: str
    waveplate_deg: float
    """The rotator's angle."""
    polarizer_deg: float
    wavelengths_nm: tuple[float, ...]
    rows: tuple[tuple[float, float, float, float], ...]
    """For each band, what the one shot sees of the Stokes vector."""
    unit: str
    simulated: bool
    scores: dict[str, dict[str, list[float | None]]] = Field(default_factory=dict)
    """On held-out targets: by method, then by score, for S0 to S3."""


@dataclass(frozen=True)
class Model:
    trained: Trained
    arrays: Arrays

    def save(self, path: Path) -> None:
        """Write a new `.npz` file. An existing file is never replaced."""
        _ARCHIVE.save(path, {"version": FORMAT_VERSION, **self.trained.model_dump()}, self.arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return _ARCHIVE.load(path, cls._described)
        except OSError as error:
            raise ValueError(f"the model {path} cannot be read: {error.strerror}") from error

    @classmethod
    def _described(cls, description: dict[str, Any], arrays: Arrays) -> Self:
        ensure_readable(description.pop("version"), FORMAT_VERSION)
        trained = validate(Trained, description)
        if len(trained.rows) != len(trained.wavelengths_nm) or not trained.rows:
            raise ValueError("it does not have one row for each band")
        return cls(trained, arrays)

    def ensure_fits(
        self, wavelength_nm: float, waveplate_deg: float, row: NDArray[np.float64], unit: str
    ) -> None:
        """Refuse a shot in another band, or through other optics, than those of the training."""
        trained = self.trained
        distance = np.abs(np.array(trained.wavelengths_nm) - wavelength_nm)
        if distance.min() > _SAME_BAND_NM:
            bands = ", ".join(f"{band:g}" for band in trained.wavelengths_nm)
            raise ValueError(f"the model was trained for {bands} nm, not for {wavelength_nm:g} nm")
        if np.abs(row - trained.rows[distance.argmin()]).max() > _SAME_ROW:
            raise ValueError(
                f"the model was trained for other angles: the waveplate at "
                f"{trained.waveplate_deg:g} degrees and the polarizer at "
                f"{trained.polarizer_deg:g}. As now set up and calibrated, the waveplate at "
                f"{waveplate_deg:g} measures something else. Use those angles, or train again"
            )
        if unit != trained.unit:
            raise ValueError(
                f"the model was trained on images in the unit {trained.unit!r}, and these are in "
                f"{unit!r}. Use the calibration of the training sweeps, or train again"
            )
