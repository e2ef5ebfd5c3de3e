"""Requests to the control socket, and what they return."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, RootModel

from stokesd.protocol.events import Counters, RunEnd, State
from stokesd.protocol.strict import Strict

DEFAULT_STREAM = "tcp://127.0.0.1:7810"
DEFAULT_CONTROL = "tcp://127.0.0.1:7811"
MAX_COMMAND_BYTES = 2**20


class Request(Strict):
    cmd: str
    args: dict[str, Any] | None = None


class NoArgs(Strict):
    pass


class Start(Strict):
    frames: PositiveInt | None = None
    """End the run after so many frames."""


class Set(RootModel[dict[str, Any]]):
    """New values by dotted key, such as `{"processing.window": [7, 5]}`."""


class Subscribed(Strict):
    """Waits until the daemon has seen a subscription to `~<token>`."""

    token: str = Field(max_length=64)
    products: tuple[str, ...] = ()
    """Refused, with the reason, unless the daemon can give all of these."""


def by_reason(refused: Mapping[str, str]) -> list[str]:
    """Refused products, as one line for each reason."""
    return [
        f"no {', '.join(name for name in refused if refused[name] == reason)}: {reason}"
        for reason in dict.fromkeys(refused.values())
    ]


class DeviceStatus(BaseModel):
    kind: str
    driver: str
    healthy: bool
    error: str | None
    reconnections: int
    identity: dict[str, Any]
    position: dict[str, Any]
    """As last read back: `angle_deg`, `wavelength_nm`, `exposure_s` or `beam`."""


class Status(BaseModel):
    """Recording, calibration steps and sweeps add sections of their own."""

    model_config = ConfigDict(extra="allow")

    state: State
    rig: str
    version: str
    instance: str
    stream: str
    simulated: bool
    may_control: bool = True
    """False if the asking client's key is view-only."""
    run: str | None
    """The current run, or the last one; `counters` are its."""
    counters: Counters
    frame_rate_hz: float
    latency_s: float | None
    """From acquisition to publishing, for the last frame."""
    processing_s: float | None
    runs: list[RunEnd]
    devices: dict[str, DeviceStatus]
    frame: dict[str, Any]
    """The `shape`, `dtype` and `clip` of raw frames."""
    products: dict[str, str]
    """What this rig publishes, each with a line of description."""
    default_products: list[str]
    refused_products: dict[str, str]
    subscribed: list[str]
    revision: int
    settings: dict[str, Any]
    calibration: dict[str, Any] | None
