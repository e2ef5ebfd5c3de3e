"""The `[simulation]` table of the `underwater` rig."""

from typing import Literal, Self

from pydantic import Field, model_validator

from stokesd.drivers.kinds import Settings


class UnderwaterSimulation(Settings):
    camera: Literal["mosaic", "plain"] = Field(
        "mosaic", description="A plain camera looks through a rotated polarizer"
    )
    sample: Literal["targets", "metal", "rough", "nothing"] = "targets"
    height: int = Field(768, ge=32, le=4096)
    width: int = Field(1024, ge=32, le=4096)
    frame_rate_hz: float = Field(15.0, gt=0)
    optical_thickness: float = Field(1.5, ge=0, le=10, description="From the camera to the targets")
    backscatter_dop: float = Field(0.6, ge=0, le=1)
    backscatter_angle_deg: float = 40.0
    noiseless: bool = False
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _whole_cells(self) -> Self:
        if self.camera == "mosaic" and (self.height % 2 or self.width % 2):
            raise ValueError("a mosaic camera's height and width must be even")
        return self
