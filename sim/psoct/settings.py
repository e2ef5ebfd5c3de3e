"""The `[simulation]` table of a PS-OCT rig."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stokesd.drivers.kinds import Settings
from stokesd.sim.psoct.eye import Eye
from stokesd.sim.psoct.samples import Decibels, Glass, Layers, Mirror, Nothing, Scatterer, Waveplate

MAX_FRAME_SAMPLES = 2**27

Sample = Annotated[
    Eye | Glass | Layers | Mirror | Nothing | Scatterer | Waveplate,
    Field(discriminator="kind"),
    BeforeValidator(lambda value: {"kind": value} if isinstance(value, str) else value),
]
"""A sample's settings, or only its kind."""


class FixedLine(Settings):
    """A stray reflection inside the instrument. Its phase follows the sweep's jitter."""

    depth_px: float = Field(ge=0)
    snr_db: Decibels = 20.0


class PsOctSimulation(Settings):
    sample: Sample = Eye()
    seed: int = Field(0, ge=0)
    line_rate_hz: float = Field(100_000.0, gt=0)
    a_lines: int = Field(800, ge=1)
    samples: int = Field(2048, ge=64, le=32768, multiple_of=4)
    input_states: Literal["depth-encoded", "alternating", "single"] = "depth-encoded"
    ring_frames: int = Field(4, ge=1)
    """So many different frames are made, and then repeat."""
    independent_frames: bool = False
    """Make every frame afresh, which is far slower than the line rate."""

    wavelength_nm: float = Field(1297.0, ge=100)
    pixel_um: float = Field(9.522, gt=0, le=1000)
    """Depth of one pixel in air."""
    refractive_index: float = Field(1.38, ge=1)
    bandwidth: float = Field(0.9, ge=0.1)
    """Full width at half maximum of the source's spectrum, in sweeps."""

    fibres: Literal["random", "aligned", "balanced"] = "random"
    roll_off_db: float = Field(6.0, ge=0, le=100)
    """Loss at the Nyquist frequency; it grows as the square of depth."""
    sweep_nonlinearity: float = Field(0.02, ge=0, le=0.3)
    """The largest relative departure of the sweep's speed from its mean."""
    dispersion_rad: float = Field(12.0, ge=-1e4, le=1e4)
    """Quadratic phase at the ends of the sweep; a cubic term comes with it."""
    delay_px: float | None = Field(None, gt=0)
    """Of the second input state. By default a quarter of `samples`, and a seeded fraction."""
    jitter_samples: float = Field(0.3, ge=0, le=100)
    """Standard deviation of the start of the sweep."""
    spectral_mismatch_rad: float = Field(1.5, ge=0, le=10)
    """Size of the errors in qHV and q12 over wavenumber; errors of amplitude come with them."""
    depth_mismatch_rad: float = Field(0.5, ge=0, le=10)
    """The same over depth, from the receivers' frequency responses."""

    background: float = Field(0.1, ge=0, le=1)
    """What balanced detection leaves of the source's spectrum, in units of half the range."""
    fixed_pattern: tuple[FixedLine, ...] = Field(
        (FixedLine(depth_px=11.4, snr_db=25), FixedLine(depth_px=29.7)), max_length=100
    )
    reference_line: bool = True
    """A calibration reflector, at 45 dB in bin `0.243 * samples`, that shows jitter."""
    noise_counts: float = Field(2.5, ge=0.001, le=4096)
    """Noise in steps of the 12-bit converter, at a gain of 1. Samples' SNRs refer to it."""
    shot_noise_share: float = Field(0.7, ge=0, le=1)
    noise_slope_db: float = Field(4.0, ge=-30, le=30)
    """How much higher the noise is at zero delay than at the Nyquist frequency."""
    noise_imbalance_db: float = Field(2.0, ge=-30, le=30)
    """How much higher it is in V than in H."""
    noiseless: bool = False
    """Leave out all noise but the converter's rounding."""
    gain: float = Field(1.0, gt=0, le=1e6)
    """Amplifies signal and noise alike, until the converter clips."""

    @property
    def depths(self) -> int:
        """How many pixels of depth are usable."""
        half = self.samples // 2
        if self.input_states != "depth-encoded":
            return half
        delay = half // 2 if self.delay_px is None else int(self.delay_px)
        return min(delay, half - delay)

    @property
    def pixel_mm(self) -> float:
        """Depth of one pixel in the sample."""
        return self.pixel_um / self.refractive_index / 1000

    @property
    def positions(self) -> int:
        """How many places the scan visits: alternating states visit each twice."""
        return self.a_lines // 2 if self.input_states == "alternating" else self.a_lines

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.a_lines * self.samples > MAX_FRAME_SAMPLES:
            raise ValueError(f"a_lines times samples is limited to {MAX_FRAME_SAMPLES}")
        if self.input_states == "alternating" and self.a_lines % 2:
            raise ValueError("alternating input states need an even number of a_lines")
        if self.depths < 8:
            raise ValueError(f"delay_px must lie between 8 and {self.samples // 2 - 8}")
        return self

    @model_validator(mode="after")
    def _sample_fits(self) -> Self:
        sample = self.sample
        if isinstance(sample, Mirror) and abs(sample.depth_px) >= self.samples / 2:
            raise ValueError(f"the mirror's depth_px must be within {self.samples // 2} of zero")
        if isinstance(sample, Glass | Waveplate):
            self._in_range("top_px + thickness_px", sample.top_px + sample.thickness_px)
        if isinstance(sample, Layers | Scatterer):
            self._in_range("top_px", sample.top_px)
            layers = sample.layers if isinstance(sample, Layers) else (sample,)
            loss = sum(
                layer.diattenuation_per_mm * min(layer.thickness_px or self.depths, self.depths)
                for layer in layers
            )
            if loss * self.pixel_mm > 10:
                raise ValueError("diattenuation_per_mm times thickness is limited to 10 in all")
        return self

    def _in_range(self, name: str, depth_px: float) -> None:
        if depth_px >= self.depths:
            raise ValueError(
                f"the sample's {name} is {depth_px:g}, but {self.samples} samples give only "
                f"{self.depths} depths"
            )


IDEAL: Mapping[str, Any] = {
    "fibres": "aligned",
    "roll_off_db": 0.0,
    "sweep_nonlinearity": 0.0,
    "dispersion_rad": 0.0,
    "jitter_samples": 0.0,
    "spectral_mismatch_rad": 0.0,
    "depth_mismatch_rad": 0.0,
    "background": 0.0,
    "fixed_pattern": (),
    "reference_line": False,
    "noise_slope_db": 0.0,
    "noise_imbalance_db": 0.0,
}
"""Settings that switch every imperfection off, but for the delay's fraction and white noise."""
