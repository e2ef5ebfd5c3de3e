"""The steps of a calibration, as their user meets them."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, StrictBool

from stokesd.protocol.strict import Strict

StepName = Literal["background", "mirror_a", "mirror_b", "sharpness", "scatterer", "waveplate"]

WAVEPLATE_ANGLES_DEG = (0.0, 22.5, 45.0, 67.5)


class StepRequest(Strict):
    step: StepName
    opposite_sides: StrictBool = Field(
        False, description="The two mirrors lie on opposite sides of zero delay"
    )
    allow_reflector: StrictBool = Field(
        False, description="A bright fixed line belongs to the instrument, not to a sample"
    )
    angle_deg: float | None = Field(
        None, description="The waveplate's angle, if not the one asked for"
    )
    place_target: StrictBool = Field(
        True, description="On a simulated bench, put the step's target in the beam meanwhile"
    )


@dataclass(frozen=True)
class Step:
    instruction: str
    lines: int
    """How many A-lines it uses."""
    optional: bool = False
    options: tuple[str, ...] = ()


def waveplate_instruction(angle_deg: float) -> str:
    return (
        "Image both faces of a waveplate of 0.3 to 2.8 rad double pass, with its axis at "
        f"{angle_deg:g} degrees. Leave the fibres as they will be for imaging."
    )


_STEPS: dict[StepName, Step] = {
    "background": Step(
        "Block the sample arm, and leave the reference arm open.", 512, options=("allow_reflector",)
    ),
    "mirror_a": Step(
        "Image a still mirror at about a fifth of the picture's depth, dimmed so that "
        "nothing saturates.",
        32,
    ),
    "mirror_b": Step(
        "Move the mirror to about four fifths of the picture's depth.",
        32,
        options=("opposite_sides",),
    ),
    "sharpness": Step(
        "Only if the sample adds dispersion, or there is no mirror: image a sample with a sharp, "
        "bright surface.",
        128,
        optional=True,
    ),
    "scatterer": Step(
        "Image a deep scatterer without birefringence, such as diluted Intralipid, with its "
        "surface near the top but clear of it. Adjust the polarization until H and V are about "
        "as bright.",
        256,
    ),
    "waveplate": Step(
        waveplate_instruction(WAVEPLATE_ANGLES_DEG[0]), 32, optional=True, options=("angle_deg",)
    ),
}


def steps_for(input_states: str | None) -> dict[StepName, Step]:
    """In order. `input_states` is None for a rig with one channel."""
    lacking = {None: ("scatterer", "waveplate"), "single": ("waveplate",)}.get(input_states, ())
    return {name: step for name, step in _STEPS.items() if name not in lacking}
