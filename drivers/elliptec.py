"""Thorlabs Elliptec ELL14 rotation mounts."""

import re
import time
from threading import Event

from pydantic import Field, field_validator

from stokesd.drivers.elliptec_bus import Bus
from stokesd.drivers.kinds import (
    BadReply,
    DeviceDisconnected,
    DeviceFault,
    Identity,
    Unsupported,
    pause,
)
from stokesd.drivers.rotator import CHECK_STAGE, RotationStage, RotatorSettings

_INFO = re.compile(rb".IN([0-9A-F]{2})(\w{8})\w{4}(\w\w)\w\w([0-9A-F]{4})([0-9A-F]{8})\r\n")
_ELL14 = 0x0E
_STATUS = {
    0x01: "a communication time-out",
    0x02: "a mechanical time-out",
    0x03: "an unknown command",
    0x04: "a value out of range",
    0x05: "that it is isolated",
    0x06: "the end of isolation",
    0x07: "a failed initialisation",
    0x08: "a thermal fault",
    0x09: "that it is busy",
    0x0A: "a sensor fault",
    0x0B: "a motor fault",
    0x0C: "a position out of range",
    0x0D: "an over-current",
}
# The unit has no "homed" flag. The jog step, which is otherwise unused and which a loss of power
# resets, stands in for one. A unit that does not keep it is trusted until it moves unasked.
_HOMED_JOG_STEP = 0x0F0D
_START_S, _SPEED_DEG_S = 0.2, 450.0


class ElliptecSettings(RotatorSettings):
    address: str = Field("0", pattern="^[0-9A-F]$")
    """Units on one bus have the same `resource`, and each its own address."""
    speed_percent: int = Field(100, ge=25, le=100)
    rest_s: float = Field(0.1, ge=0, le=10)
    """The least time between moves: one that follows too soon can end at zero."""
    home_timeout_s: float = Field(6.0, gt=0)

    @field_validator("address", mode="before")
    @classmethod
    def _as_hex_digit(cls, address: object) -> object:
        return f"{address:X}" if type(address) is int else str(address).upper()


class Elliptec(RotationStage):
    Settings = ElliptecSettings

    def __init__(self, name: str, settings: ElliptecSettings) -> None:
        super().__init__(name, settings)
        self._settings = settings
        self._bus: Bus | None = None
        self._pulses_per_deg = 1.0
        self._rested_at = 0.0
        self._marked = False
        self._resting_deg: float | None = None

    def close(self) -> None:
        bus, self._bus = self._bus, None
        if bus:
            bus.leave(self._settings.address)

    def _connect(self, cancel: Event) -> Identity:
        self.close()
        address = self._settings.address
        self._bus = Bus.join(self.name, address, self._settings)
        reply = self._bus.identify(address, cancel)
        if not (info := _INFO.fullmatch(reply)):
            raise BadReply(self.name, f"described itself as {reply!r}", "Check the cable")
        serial, firmware = info[2].decode(), info[3].decode()
        model, travel_deg, pulses = (int(info[field], 16) for field in (1, 4, 5))
        if model != _ELL14 or travel_deg != 360 or pulses < 360:
            problem = f"is an ELL{model} with a travel of {travel_deg} in {pulses} pulses"
            raise Unsupported(self.name, problem, "The driver knows the ELL14")
        self._pulses_per_deg = pulses / 360
        limits = {"address": address, "resolution_deg": 360 / pulses}
        return Identity("Thorlabs", "ELL14", serial, firmware, serial[:7] == "0000000", limits)

    def _seek_home(self, cancel: Event) -> None:
        self._joined.ask(self._settings.address, "gs", "GS[0-9A-F]{2}", cancel)  # Clears an error.
        speed_percent = self._settings.speed_percent
        # A unit that has no speed to set runs at its full one.
        self._ask(f"sv{speed_percent:02X}", "GS00" if speed_percent < 100 else "GS0[03]", cancel)
        taken = self._ask(f"sj{_HOMED_JOG_STEP:08X}", "GS0[03]", cancel).endswith("GS00")
        self._marked = taken and self._word("gj", "GJ", cancel) == _HOMED_JOG_STEP
        self._move("ho0", self._settings.home_timeout_s, cancel)

    def _read(self, cancel: Event) -> float | None:
        stage_deg = self._word("gp", "PO", cancel) / self._pulses_per_deg
        if self._resting_deg is None:
            self._resting_deg = stage_deg
        if self._marked:
            homed = self._word("gj", "GJ", cancel) == _HOMED_JOG_STEP
        else:
            homed = self._is_near(stage_deg, self._resting_deg)
        return stage_deg if homed else None

    def _drive(self, stage_deg: float, expected_s: float, cancel: Event) -> None:
        pulses = round(stage_deg * self._pulses_per_deg) % round(360 * self._pulses_per_deg)
        # Twice the time of a whole turn: a unit just short of zero goes the long way round.
        self._move(f"ma{pulses:08X}", 2 * self._travel_s(360.0), cancel)

    def _halt(self) -> None:
        """No command stops a move. It ends within a second, and the bus waits for that."""

    def _travel_s(self, distance_deg: float) -> float:
        speed_deg_s = _SPEED_DEG_S * self._settings.speed_percent / 100
        return _START_S + distance_deg / speed_deg_s if distance_deg else 0.0

    def _within_travel(self, stage_deg: float) -> float:
        return stage_deg % 360.0

    def _move(self, request: str, allowed_s: float, cancel: Event) -> None:
        pause(self._rested_at - time.monotonic(), cancel)
        self._resting_deg = None
        try:
            self._ask(request, "PO[0-9A-F]{8}", cancel, allowed_s)
        finally:
            self._rested_at = time.monotonic() + self._settings.rest_s

    def _word(self, request: str, tag: str, cancel: Event) -> int:
        reply = self._ask(request, tag + "[0-9A-F]{8}", cancel)
        return int.from_bytes(bytes.fromhex(reply[-8:]), signed=True)

    def _ask(self, request: str, pattern: str, cancel: Event, move_s: float = 0.0) -> str:
        address = self._settings.address
        reply = self._joined.ask(address, request, f"{pattern}|GS([0-9A-F]{{2}})", cancel, move_s)
        if reply[1]:
            status = _STATUS.get(int(reply[1], 16), f"status {reply[1]}")
            raise DeviceFault(self.name, f"answered {request!r} with {status}", CHECK_STAGE)
        return reply[0]

    @property
    def _joined(self) -> Bus:
        if self._bus is None:
            raise DeviceDisconnected(self.name, "is not connected", "Check its power and cable")
        return self._bus
