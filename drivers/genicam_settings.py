"""The settings that Basler and GenTL cameras share."""

from typing import Literal

from pydantic import Field

from stokesd.drivers.genicam_features import Value
from stokesd.drivers.kinds import Settings


class GenICamSettings(Settings):
    serial: str | None = Field(None, description="Needed where there are several cameras")
    width: int | None = Field(None, ge=1, description="Default: as the camera is set")
    height: int | None = Field(None, ge=1, description="Of a line camera: the A-lines in a frame")
    offset_x: int = Field(0, ge=0)
    offset_y: int = Field(0, ge=0)
    pixel_format: Literal["Mono8", "Mono10", "Mono12", "Mono16"] = "Mono12"
    exposure_s: float | None = Field(None, gt=0)
    frame_rate_hz: float | None = Field(None, gt=0, description="Of the camera's own frames")
    line_rate_hz: float | None = Field(None, gt=0, description="Of a line camera")
    stack: int = Field(1, ge=1, le=1 << 16, description="Camera frames joined into one frame")
    gate_input: str = Field("Line1", description="Where a scanner's gate is wired")
    features: dict[str, Value] = Field({}, description="Other GenICam features, set in order")
    timeout_s: float = Field(2.0, gt=0, le=3600, description="How late a frame may be")
