"""The settings that all swept-source digitizers share."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stokesd.drivers.kinds import Settings

MAX_FRAME_BYTES = 1 << 28


class DigitizerSettings(Settings):
    """One record is taken on each sweep trigger, and `a_lines` records make a frame."""

    channels: tuple[int, ...] = Field((1, 2), description="One input, or H then V")
    a_lines: int = Field(800, ge=1)
    samples: int = Field(2048, ge=16)
    line_rate_hz: float = Field(100e3, gt=0, description="How often the laser sweeps")
    clock: Literal["internal", "k-clock"] = "internal"
    sample_rate_hz: float = Field(500e6, gt=0, description="Of the internal clock")
    input_range_v: float = Field(0.4, gt=0, description="Full scale is this much of either sign")
    trigger_level_v: float = 1.0
    trigger_delay_s: float = Field(0.0, ge=0, le=1, description="From trigger to first sample")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        channels = self.channels
        if len(set(channels)) != len(channels) or len(channels) not in (1, 2) or min(channels) < 1:
            raise ValueError(f"channels must be one or two inputs, counted from 1, not {channels}")
        if self.frame_bytes > MAX_FRAME_BYTES:
            raise ValueError(f"a frame is over the limit of {MAX_FRAME_BYTES >> 20} MiB")
        return self

    @property
    def frame_bytes(self) -> int:
        return 2 * len(self.channels) * self.a_lines * self.samples

    @property
    def shape(self) -> tuple[int, ...]:
        spectra = (self.a_lines, self.samples)
        return spectra if len(self.channels) == 1 else (2, *spectra)

    @property
    def frame_rate_hz(self) -> float:
        return self.line_rate_hz / self.a_lines

    @property
    def acquisition(self) -> dict[str, Any]:
        """What a calibration depends on."""
        names = {"channels", "samples", "clock", "input_range_v", "trigger_delay_s"}
        names |= {"trigger_level_v"} | ({"sample_rate_hz"} if self.clock == "internal" else set())
        return self.model_dump(mode="json", include=names)
