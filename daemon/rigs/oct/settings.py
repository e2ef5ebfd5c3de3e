"""The `[processing]` and `[acquisition]` tables of the `oct` rig."""

from typing import Literal, Self

from pydantic import Field, model_validator

from stokesd.daemon.scan_pattern import ScanPattern
from stokesd.processing.random_matrix.separation import MAX_WINDOW
from stokesd.protocol.strict import Strict


class OctProcessing(Strict):
    background: Literal["auto", "calibration", "mean", "none"] = Field(
        "auto", description="What to subtract. auto: the calibration's, else the frame's mean"
    )
    divide_by_source: bool = Field(
        False, description="Divide by the background, which on a line camera is the source spectrum"
    )
    dark_counts: float = Field(0.0, description="What the camera reads with no light")
    wavelength_polynomial_nm: tuple[float, ...] | None = Field(
        None, min_length=2, max_length=8, description="Wavelength by pixel, lowest power first"
    )
    interpolation: Literal["linear", "cubic", "sinc"] = "cubic"
    depth_step_um: float | None = Field(
        None, gt=0, description="Depth of a pixel in air, where no wavelengths give it"
    )
    refractive_index: float = Field(1.37, ge=1, le=4, description="Of the sample, for attenuation")
    roll_off_db_per_mm: float = Field(
        0.0, ge=0, le=30, description="Loss of sensitivity with depth in air, for attenuation"
    )
    window: int = Field(7, ge=3, le=MAX_WINDOW, description="A-lines in each random matrix; odd")
    rank: int | Literal["auto", "test"] = Field(
        "auto", description="auto spares undersampled scans; test and a number are the paper's"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window % 2 == 0:
            raise ValueError(f"window must be odd, not {self.window}")
        if isinstance(self.rank, int) and not 1 <= self.rank <= self.window:
            raise ValueError(f"rank must be from 1 to the window, {self.window}, not {self.rank}")
        if self.divide_by_source and self.background == "none":
            raise ValueError("divide_by_source needs a background")
        return self


class OctAcquiring(Strict):
    scan: ScanPattern = ScanPattern()
