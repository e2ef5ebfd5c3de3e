"""The `[processing]` and `[acquisition]` tables of the `psoct` rig."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from stokesd.daemon.scan_pattern import ScanPattern
from stokesd.processing.oct import InputStates
from stokesd.protocol.strict import Strict


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError(f"a window's sides must be odd, not {size}")
    return size


_Side = Annotated[int, Field(ge=1, le=101), AfterValidator(_odd)]

_PAPER = {
    "separation": 2,
    "coherent_filter": (1, 3),
    "noise_correction": "paper",
    "order": "input",
    "samples": "window",
    "threshold_snr_db": 5.0,
}


class PsOctProcessing(Strict):
    preset: Literal["default", "paper"] = Field(
        "default", description="paper: Yamanari et al.'s choices, for every key that is not given"
    )
    input_states: InputStates = Field("depth-encoded", description="How the sample is lit")
    circular_input: bool = Field(
        False, description="A single input state is circular at the sample"
    )
    depths: int | None = Field(None, ge=8, description="Pixels of depth; by default all there are")
    window: tuple[_Side, _Side] = Field((11, 7), description="Averaging window: A-lines, depths")
    separation: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Depths between the two matrices; by default the axial correlation length",
    )
    noise_correction: Literal["covariance", "paper", "none"] = Field(
        "covariance", description="Subtract noise from the covariance, or from the entropy"
    )
    noise_depths: tuple[NonNegativeInt, NonNegativeInt] | None = Field(
        None, description="Take the noise from these signal-free depths of each frame: from, to"
    )
    small_sample: bool = Field(True, description="Correct the eigenvalues for a small window")
    samples: Literal["independent", "window"] = Field(
        "independent", description="Allow for correlated speckle, or count every pixel"
    )
    lateral_correlation: float | None = Field(
        None, ge=0, le=0.99, description="Of adjacent A-lines' fields; by default as calibrated"
    )
    min_snr_db: float = Field(
        3.0, ge=-30, le=100, description="Windows with less signal over noise are NaN"
    )
    threshold_snr_db: float | None = Field(
        None, ge=-30, le=100, description="Leave out of each window the pixels dimmer than this"
    )
    coherent_filter: tuple[_Side, _Side] | None = Field(
        None, description="Average coherently first: A-lines, depths. It lowers the entropy"
    )
    order: Literal["detector", "input"] = Field(
        "detector", description="The local matrix's basis. Jitter cancels in the detector's"
    )
    weighting: Literal["determinant", "norm"] = Field(
        "determinant", description="The local matrix's weight: the paper's Eq. 31 or Eq. 13"
    )
    pixel_um: float | None = Field(None, gt=0, description="Depth of one pixel in air")
    wavelength_nm: float | None = Field(None, ge=200, le=5000, description="The sweep's centre")
    roll_off_6db_mm: float | None = Field(
        None, ge=0.1, description="The depth in air where sensitivity is 6 dB down, for attenuation"
    )
    refractive_index: float = Field(1.38, ge=1, le=4, description="Of the sample")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.noise_depths and self.noise_depths[1] - self.noise_depths[0] < 4:
            raise ValueError("noise_depths must be [from, to], at least 4 depths apart")
        if self.preset == "paper":
            # Not marked as given, so that leaving the preset takes its values away again.
            vars(self).update({k: v for k, v in _PAPER.items() if k not in self.model_fields_set})
        if self.weighting == "norm" and self.noise_correction != "none":
            raise ValueError(
                'weighting "norm" distorts the noise: it needs noise_correction "none"'
            )
        return self


class PsOctAcquiring(Strict):
    scan: ScanPattern = ScanPattern(width_mm=12.0)
