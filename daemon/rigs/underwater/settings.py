"""The `[processing]` and `[acquisition]` tables of the `underwater` rig."""

from typing import Literal

from pydantic import Field, field_validator

from stokesd.processing.polarimetry.rows import polarizer_rows, reduction
from stokesd.processing.underwater import SONY_MOSAIC_DEG, Method
from stokesd.protocol.strict import Strict

OFF_DEG = 2.0
"""A frame belongs to an angle if it was taken this near it."""


def turn_deg(origin: float, target: float) -> float:
    """The shortest turn between two angles of a polarizer, which repeats every 180 degrees."""
    return (target - origin + 90) % 180 - 90


class UnderwaterProcessing(Strict):
    polarizer: Literal["rotated", "mosaic"] = "rotated"
    angles_deg: tuple[float, ...] = Field(
        (0.0, 45.0, 90.0, 135.0),
        min_length=3,
        max_length=44,
        description="Of a rotated polarizer, in the order in which they are taken",
    )
    angle_from: Literal["frame", "file name", "order"] = Field(
        "frame", description="What tells the angle of a replayed frame"
    )
    mosaic_deg: tuple[float, float, float, float] = Field(
        SONY_MOSAIC_DEG, description="The polarizers of the frame's first 2 x 2 pixels, by rows"
    )
    method: Method = "smooth"
    background: tuple[float, float, float, float] | None = Field(
        None, description="Target-free region [top, bottom, left, right], as fractions; else found"
    )
    memory: int = Field(8, ge=1, le=256, description="Images over which p, d and k are steadied")
    dark_counts: float = Field(0.0, description="What the camera reads with no light")
    saturation_counts: float | None = Field(
        None, gt=0, description="Pixels at or above this are NaN; by default the camera's limit"
    )

    @field_validator("angles_deg", "mosaic_deg")
    @classmethod
    def _distinct(cls, angles: tuple[float, ...]) -> tuple[float, ...]:
        for at, angle in enumerate(angles):
            for other in angles[:at]:
                if abs(turn_deg(other, angle)) <= 2 * OFF_DEG:
                    raise ValueError(
                        f"{other:g} and {angle:g} must differ by over {2 * OFF_DEG:g} degrees, "
                        "counted modulo 180"
                    )
        reduction(polarizer_rows(angles))
        return angles

    @field_validator("background")
    @classmethod
    def _rectangle(cls, box: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if box and not (0 <= box[0] < box[1] <= 1 and 0 <= box[2] < box[3] <= 1):
            raise ValueError("give [top, bottom, left, right] as rising fractions from 0 to 1")
        return box


class UnderwaterAcquiring(Strict):
    exposure_s: float | None = Field(None, gt=0, description="By default, the camera's own")
