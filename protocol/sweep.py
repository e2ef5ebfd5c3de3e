"""A spectral sweep as data, and the commands that carry one out."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from stokesd.protocol.strict import Strict, suggestion

MAX_BANDS = 2048
MAX_ANGLES = 360
MAX_POSITIONS = 20_000
"""Of bands x angles."""
MAX_FRAMES = 1_000_000
"""Of bands x angles x average x repeats."""

ANGLE_SETS = {
    "paper": (-45.0, -22.5, 0.0, 22.5, 45.0),
    "optimal4": (-51.8, -14.4, 14.4, 51.8),
    "optimal5": (-70.2, -37.3, 0.0, 37.3, 70.2),
    "optimal6": (-59.6, -34.7, -7.5, 7.5, 34.7, 59.6),
}
"""Waveplate angles from the polarizer's axis. The optimal sets have the least summed noise."""


def _numbers(value: Any) -> Any:
    """Read a number, `"520,550,600"` or `"520:690:10"`, whose end is included, as a list."""
    if isinstance(value, bool):
        raise ValueError("give numbers, not true or false")
    if isinstance(value, int | float):
        return [value]
    if not isinstance(value, str):
        return value
    numbers: list[float] = []
    for part in value.replace(",", " ").split():
        numbers += _span(part)
        if len(numbers) > MAX_BANDS:
            raise ValueError(f"there are more than {MAX_BANDS} values")
    return numbers


def _span(text: str) -> list[float]:
    try:
        numbers = [float(field) for field in text.split(":")]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 3) or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{text[:40]!r} is neither a number nor START:STOP:STEP, as in 520:690:10")
    if len(numbers) == 1:
        return numbers
    start, stop, step = numbers
    count = abs(stop - start) / abs(step) if step else math.inf
    if count >= MAX_BANDS:
        raise ValueError(f"{text} has more than {MAX_BANDS} values")
    step = math.copysign(step, stop - start)
    return [round(start + index * step, 6) for index in range(int(count + 1e-9) + 1)]


Wavelengths = Annotated[
    tuple[Annotated[float, Field(gt=0)], ...],
    Field(min_length=1, max_length=MAX_BANDS),
    BeforeValidator(_numbers),
]
Angles = Annotated[
    tuple[Annotated[float, Field(ge=-360, le=360)], ...],
    Field(min_length=1, max_length=MAX_ANGLES),
]
Exposure = Annotated[float, Field(gt=0, le=3600)]


class Sweep(Strict):
    """What to measure. The daemon chooses the order of the steps."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    wavelengths_nm: Wavelengths = tuple(map(float, range(520, 691, 10)))
    angles_deg: Angles | str | None = None
    """The rotator's angles, or the name of one of `ANGLE_SETS`. By default the paper's five or,
    with a one-shot model, that model's angle."""
    exposure_s: tuple[Exposure, ...] | Literal["auto"] = "auto"
    """One for all bands, one for each, or `auto`."""
    max_exposure_s: Exposure = 0.25
    """The longest automatic exposure."""
    average: int = Field(1, ge=1, le=1024)
    """Frames at each position."""
    repeats: int = Field(1, ge=1)
    interval_s: float = Field(0.0, ge=0, le=7 * 86400)
    """From the start of one repeat to the start of the next."""
    revisit: bool | None = None
    """End on the first angle again, to measure the lamp's drift. By default it does, unless the
    processing has a reference patch."""
    dark_interval_s: float | None = Field(300.0, gt=0)
    """Darks are taken before each repeat and then this often, if the beam can be blocked."""
    order: Literal["fastest", "angle-outer", "wavelength-outer"] = "fastest"
    retries: int = Field(2, ge=0, le=10)
    """Further attempts at a step after a device fails. Each waits up to 30 s for a device that is
    gone."""
    products: tuple[str, ...] = ()
    """Recorded besides `raw`, `stokes` and `residual` (or `estimated_stokes`), such as `dolp`."""

    @field_validator("angles_deg", mode="before")
    @classmethod
    def _named_or_listed(cls, value: Any) -> Any:
        if not (isinstance(value, str) and value.strip()[:1].isalpha()):
            return _numbers(value)
        name, known = value.strip().lower(), ANGLE_SETS
        if name not in known:
            raise ValueError(f"no set of angles is called {name[:40]!r}; {suggestion(name, known)}")
        return name

    @field_validator("exposure_s", mode="before")
    @classmethod
    def _automatic_or_listed(cls, value: Any) -> Any:
        if str(value).strip().lower() == "auto":
            return "auto"
        if isinstance(value, str) and ":" not in value and re.search("[a-df-z]", value.lower()):
            raise ValueError(f"give seconds with no unit, such as 0.01, or auto; not {value!r:.40}")
        return _numbers(value)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        bands, angles = len(self.wavelengths_nm), len(self.rotator_deg(0.0))
        for key in ("wavelengths_nm", "angles_deg"):
            values = getattr(self, key)
            if isinstance(values, tuple) and len(set(values)) < len(values):
                raise ValueError(f"{key} holds a value twice; use average or repeats for that")
        if self.exposure_s != "auto" and len(self.exposure_s) not in (1, bands):
            raise ValueError(f"exposure_s has {len(self.exposure_s)} values for {bands} bands")
        if bands * angles > MAX_POSITIONS:
            raise ValueError(f"{bands} bands x {angles} angles is more than {MAX_POSITIONS:,}")
        if (frames := bands * angles * self.average * self.repeats) > MAX_FRAMES:
            raise ValueError(f"the sweep has {frames:,} frames, and the limit is {MAX_FRAMES:,}")
        return self

    def rotator_deg(self, polarizer_deg: float) -> tuple[float, ...]:
        """The angles, with a name resolved."""
        if isinstance(self.angles_deg, tuple):
            return self.angles_deg
        return tuple(
            round(polarizer_deg + angle, 6) for angle in ANGLE_SETS[self.angles_deg or "paper"]
        )


class StartSweep(Strict):
    """The arguments of `sweep`."""

    plan: dict[str, Any] = Field(default_factory=dict)
    """Keys of `Sweep`, laid over the daemon's `[acquisition]` table."""
    dry_run: bool = False


class ResumeSweep(Strict):
    """The arguments of `sweep_resume`."""

    recording: str | None = None
    """The id of a recording to complete. By default the paused sweep goes on or, if there is none,
    the newest recorded sweep is completed."""


class SweepEstimate(BaseModel):
    """The result of `sweep` and `sweep_resume`. A dry run has no `run` or `recording`."""

    frames: int
    duration_s: float
    longest_s: float
    """The duration if every automatic exposure comes out at its limit."""
    size_bytes: int
    order: str
    wavelengths_nm: list[float]
    angles_deg: list[float]
    warnings: list[str]
    run: str | None = None
    recording: str | None = None


class SweepProgress(BaseModel):
    """The section `sweep` of `status`, and the details of `sweep_progress` notices."""

    state: Literal["running", "pausing", "paused", "waiting", "completed", "aborted", "failed"]
    """`waiting` is between repeats."""
    done: int
    total: int
    """Steps. Darks and bridges come on top."""
    repeat: int
    repeats: int
    remaining_s: float
    retries: int
    wavelength_nm: float | None
    waveplate_deg: float | None
    recording: str | None = None
    problems: list[str] = []
    """Of the first bands that came out masked or wanting."""
