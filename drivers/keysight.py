"""Where Keysight's two families of oscilloscope differ."""

import re
from dataclasses import dataclass

from stokesd.drivers.kinds import Identity, Unsupported


@dataclass(frozen=True)
class Family:
    """Codes are in offset binary. Commands are templates that the driver fills in."""

    name: str
    models: str
    word_format: int
    """What the preamble calls WORD."""
    plain_type: int
    """What the preamble calls samples that are neither averaged nor interpolated."""
    sign_bit: int
    """Flipping this gives offset binary."""
    hole: int
    """Stands for a sample that was not taken."""
    clip: tuple[int, int]
    external: str
    reset: str
    """Stops, and clears the events that tell of an earlier capture."""
    done: tuple[str, int, int]
    """A query, a mask, and the masked value once the capture is complete."""
    input_50_ohm: str
    setup: tuple[str, ...]


INFINIIVISION = Family(
    name="InfiniiVision",
    models=r"[DM]SOX[2346]\d{3}[AGT]|DSOX1[12]0[24][AG]|[DM]SO(5|6|7)\d{3}[ABL]",
    word_format=1,
    plain_type=0,
    sign_bit=0,
    hole=0,
    clip=(0x0100, 0xFF00),
    external="EXT",
    reset=":STOP;*OPC?;:AER?",
    done=(":OPER:COND?", 8, 0),
    input_50_ohm=":CHAN{channel}:IMP FIFT",
    setup=(
        ":TIM:MODE MAIN",
        ":ACQ:TYPE NORM",
        ":TRIG:SWE NORM",
        ":TRIG:EDGE:LEV {level}",
        ":WAV:UNS ON",
        ":WAV:POIN:MODE RAW",
        ":WAV:POIN MAX",
    ),
)

INFINIIUM = Family(
    name="Infiniium",
    models=r"[DM]S[OA](9\d{3,4}[AH]|X9\d{4}[AQ]|[SVZ]\d{3}A)|[EM]XR\d{3}[AB]|UXR\d{4}[AB]P?",
    word_format=2,
    plain_type=1,
    sign_bit=0x8000,
    hole=0x8000 + 31232,
    clip=(32, 0x8000 + 30720),
    external="AUX",
    reset=":STOP;*OPC?;:AER?;:ADER?",
    done=(":ADER?", 1, 1),
    input_50_ohm=":CHAN{channel}:INP DC50",
    setup=(
        ":ACQ:AVER OFF",
        ":ACQ:INT OFF",
        ":ACQ:SRAT {rate}",
        ":ACQ:POIN {samples}",
        ":TRIG:SWE TRIG",
        ":TRIG:LEV {trigger},{level}",
        ":WAV:STR ON",
    ),
)


def family_of(device: str, identity: Identity) -> Family:
    model = re.sub("[ -]", "", identity.model.upper())
    if identity.vendor.upper().startswith(("KEYSIGHT", "AGILENT")):
        for family in (INFINIIVISION, INFINIIUM):
            if re.fullmatch(family.models, model):
                return family
    raise Unsupported(
        device,
        f"is a {identity.vendor} {identity.model}, whose sample format this driver does not know",
        "It reads Keysight InfiniiVision and Infiniium oscilloscopes",
    )
