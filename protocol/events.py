"""What a daemon announces on the topic `events`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, RootModel

from stokesd.protocol.errors import ProtocolError
from stokesd.protocol.packing import unpack_map
from stokesd.protocol.strict import validate

EVENTS_TOPIC = "events"

Outcome = Literal["completed", "stopped", "failed"]
State = Literal["idle", "running"]


class Counters(BaseModel):
    """Acquisitions of one run. Always: acquired = processed + all dropped + in_flight."""

    acquired: int = 0
    processed: int = 0
    dropped: dict[str, int] = {}
    in_flight: int = 0


class BaseEvent(BaseModel):
    """The publisher fills in all of these but `run`."""

    v: Literal[1] = 1
    instance: str = ""
    index: int = 0
    time_ns: int = 0
    run: str | None = None


class RunStart(BaseEvent):
    event: Literal["run_start"] = "run_start"


class RunEnd(BaseEvent):
    event: Literal["run_end"] = "run_end"
    outcome: Outcome
    reason: str
    counters: Counters


class Fault(BaseEvent):
    event: Literal["fault"] = "fault"
    source: str
    """A device's name, or a part of the daemon."""
    message: str


class Heartbeat(BaseEvent):
    event: Literal["heartbeat"] = "heartbeat"
    state: State
    counters: Counters


class Notice(BaseEvent):
    """News that needs no action, such as a sweep's progress or a change of settings."""

    event: Literal["notice"] = "notice"
    subject: str
    details: dict[str, Any] = {}


Event = RunStart | RunEnd | Fault | Heartbeat | Notice


class _AnyEvent(RootModel[Annotated[Event, Field(discriminator="event")]]):
    pass


def unpack_event(header: bytes | memoryview) -> Event:
    try:
        return validate(_AnyEvent, unpack_map(header)).root
    except ValueError as error:
        raise ProtocolError(f"bad event: {error}") from None
