"""What the page and its server say to each other over the websocket.

The page sends JSON. The server sends a length (four bytes, little-endian), that much JSON, and then
any payload.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, RootModel
from pydantic_core import to_json

from stokesd.protocol.packing import plain
from stokesd.protocol.strict import Strict

MAX_MESSAGE_BYTES = 2**16


def _ascending(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] < limits[1]:
        raise ValueError("the lower limit must be below the upper")
    return limits


Fraction = Annotated[float, Field(ge=0, le=1)]
Rectangle = tuple[Fraction, Fraction, Fraction, Fraction]
"""Left, top, right, bottom."""
Name = Annotated[str, Field(max_length=400)]


class Panel(Strict):
    layer: Name
    limits: Annotated[tuple[float, float], AfterValidator(_ascending)] | None = None
    """None for automatic contrast."""
    size: tuple[PositiveInt, PositiveInt] = (4096, 4096)
    """The screen pixels across and down that the whole image takes; finer detail is not sent."""
    window: Rectangle = (0, 0, 1, 1)
    """The part of the image that is in view; the rest is not sent."""


class Position(Strict):
    """A place in a recording: frame `index` of `product`."""

    id: Name
    rig: Name
    product: Name
    index: NonNegativeInt


class View(Strict):
    """All that the page shows. Places are fractions of an image, across and then down."""

    type: Literal["view"] = "view"
    visible: bool = False
    hold: bool = False
    layout: int = 0
    """Changes when the page replaces its panels, which then need their pixels again."""
    panels: tuple[Panel, ...] = Field((), max_length=9)
    plots: tuple[Name, ...] = Field((), max_length=4)
    selected: NonNegativeInt = 0
    """The panel whose statistics are wanted."""
    cursor: tuple[Fraction, Fraction] | None = None
    point: tuple[Fraction, Fraction] = (0.5, 0.5)
    region: Rectangle | None = None
    region_space: Name = ""
    """The `space` of the panels that the region lies in."""
    wavelength_nm: float | None = None
    """A cube's band; by default the latest."""
    recording: Position | None = None


class Pull(Strict):
    """The last picture is painted: send the next, once there is one."""

    type: Literal["pull"]


class Command(Strict):
    """For the daemon. The page may send no other command than these."""

    type: Literal["command"]
    id: int
    name: Literal[
        "start",
        "stop",
        "set",
        "schema",
        "record",
        "record_stop",
        "recordings",
        "calibration_steps",
        "calibrate",
        "sweep",
        "sweep_pause",
        "sweep_resume",
        "sweep_abort",
        "preview",
    ]
    args: dict[str, Any] | None = None


class SaveValues(Strict):
    """Asks for the products on screen, as an `.npz` file."""

    type: Literal["values"]
    id: int


class FromPage(
    RootModel[Annotated[View | Pull | Command | SaveValues, Field(discriminator="type")]]
):
    pass


def as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=plain)


def encode(message: dict[str, Any], *payloads: bytes) -> bytes:
    text = as_json(message)
    return b"".join([len(text).to_bytes(4, "little"), text, *payloads])
