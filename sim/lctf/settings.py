"""The `[simulation]` table of the `lctf` rig."""

from typing import Annotated, Literal

from pydantic import Field

from stokesd.drivers.kinds import Settings

Side = Annotated[int, Field(ge=32, le=4096)]
Target = Literal["objects", "sphere", "white", "linear", "circular", "grid", "cap"]


class LctfSimulation(Settings):
    """By default an imperfect instrument, which needs its calibration."""

    target: Target = "objects"
    """`objects` is a still life drawn from `seed`, and `sphere` a chart of fully polarized patches
    that cover the Poincare sphere. The others are the calibration samples."""
    seed: int = Field(0, ge=0)
    shape: tuple[Side, Side] = (400, 400)

    polarizer_deg: float = 45.0
    """The filter's entrance axis."""
    bandwidth_nm: float = Field(10.0, gt=0, le=50)
    """The passband's full width at half maximum at 550 nm. It grows with the wavelength squared."""
    retardance_deg: float = Field(85.0, ge=0, le=180)
    """At 600 nm."""
    retardance_deg_per_nm: float = -0.04
    zero_deg: float = 2.0
    """Where the fast axis lies at 600 nm when the rotator reads 0."""
    zero_deg_per_nm: float = 0.004
    wedge_px: float = Field(0.5, ge=0, le=6)
    """The radius of the circle round which the turning plate moves the image."""

    brightness_counts_per_s: float = Field(4e5, gt=0)
    """What a white target would give in the best band with no polarizer."""
    lamp_drift: float = Field(0.03, ge=-0.5, le=0.5)
    """The lamp's relative change over `lamp_drift_s`. It levels off after ten such spans."""
    lamp_drift_s: float = Field(60.0, gt=0)

    bits: int = Field(12, ge=8, le=16)
    electrons_per_count: float = Field(3.3, gt=0)
    read_noise_electrons: float = Field(13.0, ge=0)
    offset_counts: float = Field(60.0, ge=0)
    offset_counts_per_s: float = 0.0
    """The black level's creep as the camera warms."""
    dark_counts_per_s: float = Field(40.0, ge=0)
    vignetting: float = Field(0.2, ge=0, lt=1)
    """The loss of light in the corners."""
    frame_rate_hz: float = Field(30.0, gt=0)
