"""The `[processing]` and `[acquisition]` tables of the `lctf` rig."""

from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, NonNegativeInt, model_validator

from stokesd.protocol.strict import Strict
from stokesd.protocol.sweep import Sweep


class Patch(Strict):
    """Pixels `start` up to but not including `stop`, in each direction."""

    y: tuple[NonNegativeInt, NonNegativeInt]
    x: tuple[NonNegativeInt, NonNegativeInt]

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.y[0] >= self.y[1] or self.x[0] >= self.x[1]:
            raise ValueError("y and x must each be [start, stop], with start below stop")
        return self

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(*self.y), slice(*self.x)


class LctfProcessing(Strict):
    model_config = ConfigDict(use_attribute_docstrings=True)

    polarizer_deg: float = Field(45.0, ge=-180, le=180)
    """The filter's entrance axis, in the frame in which S1 and S2 are reported."""
    zero_deg: float = Field(0.0, ge=-180, le=180)
    """The waveplate's fast axis when the rotator reads 0, until it is calibrated."""
    retardance_deg: float = Field(90.0, gt=0, lt=180)
    """Until it is calibrated."""
    correct_drift: bool = True
    reference_patch: Patch | None = None
    """A uniform, unpolarized part of every scene, which then monitors the lamp."""
    saturation_counts: float | None = Field(None, gt=0)
    """By default the camera's highest value."""
    dark_fraction: float = Field(0.005, ge=0, lt=1)
    """A pixel is masked if its S0, in counts, is less than this part of `saturation_counts`."""
    model: Path | None = None
    """A file from `stokesd train`, which puts the rig in one-shot mode."""


class LctfAcquisition(Sweep):
    """The sweep that `start` runs, and the defaults of any other."""

    continuous: bool = False
    """`start` sweeps again and again, each time into a new recording, until it is stopped or a
    client asks for a sweep or a calibration."""
    keep_only_latest: bool = False
    """A continuous sweep, once complete, deletes the recording of the one before it."""
