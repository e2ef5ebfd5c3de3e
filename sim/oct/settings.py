"""The `[simulation]` table of the `oct` rig."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from stokesd.drivers.kinds import Settings


class Tissue(Settings):
    absorption_per_mm: float = Field(ge=0, le=1000)
    scattering_per_mm: float = Field(ge=0, le=1000)
    anisotropy: float = Field(gt=-0.999, lt=0.999)


def _assumed(absorption: float, scattering: float, anisotropy: float) -> Tissue:
    return Tissue(absorption_per_mm=absorption, scattering_per_mm=scattering, anisotropy=anisotropy)


class Fundus(Settings):
    """The paper's geometry. The optical coefficients are assumed, not measured."""

    kind: Literal["fundus"] = "fundus"
    retina: Tissue = _assumed(0.5, 6.0, 0.90)
    pigment_epithelium: Tissue = _assumed(40.0, 110.0, 0.84)
    choroid: Tissue = _assumed(4.0, 35.0, 0.94)
    sclera: Tissue = _assumed(0.4, 60.0, 0.90)
    blood: Tissue = _assumed(10.0, 45.0, 0.97)
    vessel_wall: Tissue = _assumed(0.4, 20.0, 0.84)
    thicknesses_um: tuple[
        Annotated[float, Field(gt=0)],
        Annotated[float, Field(gt=0)],
        Annotated[float, Field(gt=0)],
        Annotated[float, Field(gt=0)],
    ] = (200.0, 10.0, 250.0, 700.0)
    vessel_um: float = Field(130.0, ge=0, description="Outer diameter; 0 for no vessel")
    wall_fraction: float = Field(0.1, ge=0, le=1, description="Wall thickness over the lumen's")
    vessel_pitch_um: float = Field(
        1000.0, gt=0, description="A long scan meets a vessel this often"
    )
    refractive_index: float = Field(1.37, ge=1, le=2)
    top_um: float = Field(150.0, ge=0, description="Optical path from zero delay to the retina")

    @model_validator(mode="after")
    def _vessel_fits(self) -> Self:
        if self.vessel_um > min(self.thicknesses_um[0], self.vessel_pitch_um):
            raise ValueError("vessel_um must fit in the retina and in vessel_pitch_um")
        return self


class Mirror(Settings):
    kind: Literal["mirror"] = "mirror"
    depth_um: float = Field(300.0, description="From zero delay; negative on its other side")


class Nothing(Settings):
    kind: Literal["nothing"] = "nothing"


class OctSimulation(Settings):
    sample: Fundus | Mirror | Nothing = Field(Fundus(), discriminator="kind")
    seed: int = Field(0, ge=0)
    a_lines: int = Field(512, ge=1, le=16384)
    samples: int = Field(2048, ge=64, le=8192, description="Pixels of the line camera")
    line_rate_hz: float = Field(10_000.0, gt=0)
    spacing_um: float = Field(0.8, gt=0, description="Distance between A-lines")
    beam_um: float = Field(6.8, gt=0, description="Lateral resolution (FWHM)")
    phase_jitter_rad: float = Field(1.0, ge=0, description="Between A-lines (rms)")
    dispersion_rad: float = Field(12.0, description="Unbalanced phase at the ends of the band")
    snr_db: float = Field(22.0, le=35, description="Of the top of the retina, in one pixel")
    multiple_coherence: float = Field(
        0.3, ge=0, le=1, description="Share of multiple scattering that neighbours have in common"
    )
    photons: int = Field(50_000, ge=100, le=10_000_000, description="For each traced position")
    positions: int = Field(9, ge=2, le=1024, description="Traced from the vessel's axis outward")

    @field_validator("sample", mode="before")
    @classmethod
    def _by_name(cls, sample: Any) -> Any:
        if isinstance(sample, str):
            return {"kind": sample}
        return {"kind": "fundus", **sample} if isinstance(sample, dict) else sample
