"""Thorlabs APT (Kinesis) rotation stages: the K10CR1, and the KDC101 with a PRM1Z8."""

import struct
import time
from enum import IntEnum
from threading import Event
from typing import Literal, NamedTuple

from pydantic import Field

from stokesd.drivers.kinds import DeviceFault, DeviceTimeout, Identity, Unsupported
from stokesd.drivers.rotator import CHECK_STAGE, RotationStage, RotatorSettings, ramped_time_s
from stokesd.drivers.visa import Link, Probe
from stokesd.drivers.visa_driver import became_true


class Id(IntEnum):
    """A `REQUEST_` is answered by the next higher id."""

    REQUEST_INFO = 0x0005
    STOP_UPDATES = 0x0012
    NO_FLASH_PROGRAMMING = 0x0018
    FAULT = 0x0080
    DETAILED_FAULT = 0x0081
    ENABLE = 0x0210
    REQUEST_POSITION = 0x0411
    SET_VELOCITY = 0x0413
    REQUEST_VELOCITY = 0x0414
    REQUEST_STATUS = 0x0429
    SET_HOMING = 0x0440
    REQUEST_HOMING = 0x0441
    HOME = 0x0443
    HOMED = 0x0444
    MOVE_TO = 0x0453
    STOP = 0x0465
    KEEP_ALIVE = 0x0492


class _Stage(NamedTuple):
    """The controller's units per degree, per degree/s and per degree/s², and the top speed."""

    position: float
    speed: float
    acceleration: float
    top_speed_deg_s: float


_STAGES = {
    "K10CR1": _Stage(409600 / 3, 7329109, 1502, 10.0),
    "PRM1Z8": _Stage(1919.6418578623391, 42941.66, 14.66, 25.0),
}
_HOST, _UNIT, _CHANNEL, _HAS_DATA = 0x01, 0x50, 1, 0x80
_PRM1Z8_ID = 6
_MOVING, _HOMED, _MOTION_ERROR = 0x2F0, 0x400, 0x4000
_HOME_REVERSE, _HOME_SWITCH, _HOME_SPEED_DEG_S, _HOME_OFFSET_DEG = 2, 1, 10.0, 4.0
_HOMING_SHOWS_S = 0.5


def short_message(message_id: int, first: int = 0, second: int = 0) -> bytes:
    return struct.pack("<H4B", message_id, first, second, _UNIT, _HOST)


def long_message(message_id: int, layout: str, *values: int) -> bytes:
    data = struct.pack("<H" + layout, _CHANNEL, *values)
    return struct.pack("<2H2B", message_id, len(data), _UNIT | _HAS_DATA, _HOST) + data


_PROBE = Probe(short_message(Id.REQUEST_INFO), rb"(?s)\x06\x00\x54\x00[\x80\x81].{85}")


class AptSettings(RotatorSettings):
    stage: Literal["PRM1Z8"] | None = None
    """Needed only for a KDC101 that does not report which stage it drives."""
    speed_deg_s: float = Field(10.0, ge=0.1)
    acceleration_deg_s2: float = Field(10.0, ge=0.1, le=20)


class Apt(RotationStage):
    Settings = AptSettings

    def __init__(self, name: str, settings: AptSettings) -> None:
        super().__init__(name, settings)
        self._settings = settings
        self._link = Link(name, settings, _PROBE, baud=115200, rts_cts=True)
        self._stage = _STAGES["K10CR1"]
        self._said_homed = False

    def close(self) -> None:
        self._link.close()

    def _connect(self, cancel: Event) -> Identity:
        info = self._link.open(cancel)[6:]
        serial, label, minor, interim, major, notes, stage_id = struct.unpack_from(
            "<i8s2x3Bx58sH", info
        )
        model = label.rstrip(b"\0 ").decode("latin-1")
        if model == "KDC101" and (stage_id == _PRM1Z8_ID or self._settings.stage):
            self._stage, model = _STAGES["PRM1Z8"], "KDC101 + PRM1Z8"
        elif model == "KDC101":
            problem = f"is a KDC101 with an unknown stage (id {stage_id})"
            raise Unsupported(self.name, problem, 'If it is a PRM1Z8, set stage = "PRM1Z8"')
        elif model == "K10CR1":
            self._stage = _STAGES[model]
        else:
            known = "The driver knows the K10CR1 and the KDC101"
            raise Unsupported(self.name, f"is the unknown model {model!r}", known)
        top_deg_s = self._stage.top_speed_deg_s
        if self._settings.speed_deg_s > top_deg_s:
            problem = f"cannot turn at {self._settings.speed_deg_s:g} degrees a second"
            raise Unsupported(self.name, problem, f"Set speed_deg_s to at most {top_deg_s:g}")
        limits = {"top_speed_deg_s": top_deg_s, "resolution_deg": 1 / self._stage.position}
        firmware = f"{major}.{interim}.{minor}"
        return Identity("Thorlabs", model, str(serial), firmware, b"SIMULATED" in notes, limits)

    def _seek_home(self, cancel: Event) -> None:
        settings, stage = self._settings, self._stage
        self._send(
            short_message(Id.NO_FLASH_PROGRAMMING)
            + short_message(Id.STOP_UPDATES)
            + short_message(Id.ENABLE, _CHANNEL, 1),
            cancel,
        )
        # A controller's own defaults can be zero, with which it "moves" for ever.
        speed = round(settings.speed_deg_s * stage.speed)
        acceleration = round(settings.acceleration_deg_s2 * stage.acceleration)
        self._configure(Id.SET_VELOCITY, "3i", (0, acceleration, speed), cancel)
        speed = round(_HOME_SPEED_DEG_S * stage.speed)
        offset = round(_HOME_OFFSET_DEG * stage.position)
        self._configure(Id.SET_HOMING, "2H2i", (_HOME_REVERSE, _HOME_SWITCH, speed, offset), cancel)

        self._said_homed = False
        self._send(short_message(Id.HOME, _CHANNEL), cancel)
        shows_at = time.monotonic() + _HOMING_SHOWS_S

        def homed() -> bool:
            # The closing message may never come, and at first the flag may be the last homing's.
            overdue = time.monotonic() > shows_at
            at_rest = self._status(cancel) & (_MOVING | _HOMED) == _HOMED
            return at_rest and (self._said_homed or overdue)

        if not became_true(homed, settings.home_timeout_s, cancel):
            problem = f"did not find its home within {settings.home_timeout_s:g} s"
            raise DeviceTimeout(self.name, problem, CHECK_STAGE)

    def _read(self, cancel: Event) -> float | None:
        (counts,) = self._request(Id.REQUEST_POSITION, "i", cancel)
        return counts / self._stage.position if self._status(cancel) & _HOMED else None

    def _drive(self, stage_deg: float, expected_s: float, cancel: Event) -> None:
        self._send(long_message(Id.MOVE_TO, "i", round(stage_deg * self._stage.position)), cancel)

        def arrived() -> bool:
            # The flags alone would not tell a move that has ended from one that has yet to begin.
            there = self._is_near(self._trusted_deg(cancel), stage_deg)
            status = self._status(cancel)
            if status & _MOTION_ERROR:
                raise DeviceFault(self.name, "reports a motion error", CHECK_STAGE)
            return there and not status & _MOVING

        # Taking up backlash adds a short move out and back.
        allowed_s = 1.5 * expected_s + 2 * self._travel_s(1.0) + self._settings.timeout_s
        if not became_true(arrived, allowed_s, cancel):
            problem = f"did not reach its target within {allowed_s:.3g} s"
            raise DeviceFault(self.name, problem, CHECK_STAGE)

    def _halt(self) -> None:
        self._link.write_urgently(short_message(Id.STOP, _CHANNEL, 2))

    def _travel_s(self, distance_deg: float) -> float:
        settings = self._settings
        return ramped_time_s(distance_deg, settings.speed_deg_s, settings.acceleration_deg_s2)

    def _configure(self, setter: Id, layout: str, values: tuple[int, ...], cancel: Event) -> None:
        self._send(long_message(setter, layout, *values), cancel)
        kept = self._request(Id(setter + 1), layout, cancel)
        if any(abs(a - b) > 0.01 * b for a, b in zip(kept, values, strict=True)):
            problem = f"kept {kept} when given {values} by {setter.name}"
            raise DeviceFault(self.name, problem, "Switch it off and on")

    def _status(self, cancel: Event) -> int:
        # Without keep-alives, the controller stops sending status after some fifty messages.
        self._send(short_message(Id.KEEP_ALIVE), cancel)
        return self._request(Id.REQUEST_STATUS, "I", cancel)[0]

    def _send(self, message: bytes, cancel: Event) -> None:
        # Input is kept: messages have no frame marker, so discarding half of one loses the rest.
        with self._link.exchange(cancel, keep_input=True):
            self._link.write(message)

    def _request(self, request: Id, layout: str, cancel: Event) -> tuple[int, ...]:
        link, fault = self._link, None
        with link.exchange(cancel, keep_input=True):
            link.write(short_message(request, _CHANNEL))
            message_id, data = self._receive()
            while message_id != request + 1:
                self._said_homed |= message_id == Id.HOMED
                if message_id in (Id.FAULT, Id.DETAILED_FAULT):
                    fault = data[4:].rstrip(b"\0").decode("latin-1")
                message_id, data = self._receive()
            if len(data) != struct.calcsize("<H" + layout):
                raise link.bad_reply(data)
        if fault is not None:
            raise DeviceFault(self.name, f"reports a fault ({fault or 'no detail'})", CHECK_STAGE)
        return struct.unpack("<H" + layout, data)[1:]

    def _receive(self) -> tuple[int, bytes]:
        header = self._link.read_exactly(6)
        message_id, length, destination, source = struct.unpack("<2H2B", header)
        length = length if destination & _HAS_DATA else 0
        if destination & ~_HAS_DATA not in (0, _HOST) or source not in (0, _UNIT) or length > 255:
            raise self._link.bad_reply(header)
        return message_id, self._link.read_exactly(length)
