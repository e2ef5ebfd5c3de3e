"""A Thorlabs K10CR1, or a KDC101 with a PRM1Z8, speaking the APT protocol."""

import struct
from contextlib import suppress
from typing import Any, Literal

from stokesd.sim.table import Table
from stokesd.sim.wire.device import WireDevice
from stokesd.sim.wire.stage import Stage

_SERVO_PERIOD_S = 2048 / 6e6
_PRM1Z8 = 1919.6418578623391
# Serial number, stage id, and units for a degree, a degree/s and a degree/s².
_MODELS = {
    "K10CR1": (55000000, 0, 409600 / 3, 7329109.0, 1502.0),
    "KDC101": (
        27000000,
        6,
        _PRM1Z8,
        _PRM1Z8 * _SERVO_PERIOD_S * 65536,
        _PRM1Z8 * _SERVO_PERIOD_S**2 * 65536,
    ),
}
_VELOCITY, _JOG, _BACKLASH, _HOMING = 0x0413, 0x0416, 0x043A, 0x0440
_HOMED, _MOVED, _STOPPED = 0x0444, 0x0464, 0x0466
_UPDATE_PERIOD_S = 0.1
_UNACKNOWLEDGED = 50


def _short(message_id: int, first: int = 1, second: int = 0) -> bytes:
    return message_id.to_bytes(2, "little") + bytes([first, second, 0x01, 0x50])


def _long(message_id: int, data: bytes) -> bytes:
    return struct.pack("<HH", message_id, len(data)) + b"\x81\x50" + data


class AptSimulator(WireDevice):
    """It wakes with speeds of zero unless `usable_defaults`, as real K10CR1s have been seen to."""

    driver = "apt"

    def __init__(
        self,
        name: str,
        table: Table,
        *,
        model: Literal["K10CR1", "KDC101"] = "K10CR1",
        zero_deg: float = 0.0,
        direction: int = 1,
        usable_defaults: bool = True,
    ) -> None:
        super().__init__(name, table)
        self.model: str = model
        self._serial, self.stage_id, self._per_deg, self._per_speed, self._per_ramp = _MODELS[model]
        self._stage = Stage(self, table.rotator_deg, zero_deg, direction)
        self._usable_defaults = usable_defaults
        self.announces_ends = True

    def power_on(self) -> None:
        self._stage.power_on()
        speed, ramp = (
            round(10 * unit) * self._usable_defaults for unit in (self._per_speed, self._per_ramp)
        )
        degree = round(self._per_deg)
        self._parameters = {
            _VELOCITY: struct.pack("<H3i", 1, 0, ramp, speed),
            _JOG: struct.pack("<2H4iH", 1, 2, 5 * degree, 0, ramp, speed, 2),
            _BACKLASH: struct.pack("<Hi", 1, degree),
            _HOMING: struct.pack("<3H2i", 1, 2, 1, speed, 4 * degree),
        }
        self._enabled = True
        self._ending: int | None = None
        self._update_at_s: float | None = None
        self._credit = _UNACKNOWLEDGED

    def driver_settings(self) -> dict[str, Any]:
        return self._stage.mounting

    def take_request(self, received: bytearray) -> bytes | None:
        if len(received) < 6:
            return None
        size = 6 + (received[2] if received[4] & 0x80 else 0)
        if len(received) < size:
            return None
        request = bytes(received[:size])
        del received[:size]
        return request

    def answer(self, request: bytes) -> bytes:
        message_id, data = int.from_bytes(request[:2], "little"), request[6:]
        if message_id - 1 in self._parameters:
            return _long(message_id + 1, self._parameters[message_id - 1])
        match message_id:
            case 0x0005:
                return _long(0x0006, self._info())
            case 0x0211:
                return _short(0x0212, 1, 1 if self._enabled else 2)
            case 0x0411:
                return _long(0x0412, struct.pack("<Hi", 1, self._counts()))
            case 0x0429:
                return _long(0x042A, struct.pack("<HI", 1, self._bits()))
            case 0x0480 | 0x0490:
                return self._status(message_id + 1)
            case 0x0465:
                self._stage.stop()
                self._ending = None
                return self._status(_STOPPED)
        with suppress(struct.error):
            self._obey(message_id, request[3], data)
        return b""

    def unrequested(self) -> bytes:
        said = b""
        if self._ending and not self._stage.moving:
            ending, self._ending = self._ending, None
            if self.announces_ends:
                said += _short(_HOMED) if ending == _HOMED else self._status(ending)
        if self._update_at_s is not None and self.table.now_s() >= self._update_at_s:
            self._update_at_s = self.table.now_s() + _UPDATE_PERIOD_S
            said += self._status(0x0491 if self.model == "KDC101" else 0x0481)
        return said

    def quiet_s(self) -> float | None:
        waits_s = [self._stage.remaining_s] if self._ending and not self._stage.jammed else []
        if self._update_at_s is not None:
            waits_s.append(self._update_at_s - self.table.now_s())
        return min(waits_s, default=None)

    def _obey(self, message_id: int, second: int, data: bytes) -> None:
        stage = self._stage
        match message_id:
            case 0x0011 | 0x0012:
                self._update_at_s = self.table.now_s() if message_id == 0x0011 else None
            case 0x0210:
                self._enabled = second == 1
            case 0x0410:
                stage.define(struct.unpack("<2xi", data)[0] / self._per_deg)
            case 0x0443 if self._enabled:
                (speed,) = struct.unpack_from("<i", self._parameters[_HOMING], 6)
                stage.home(max(speed / self._per_speed, 1e-3), search_s=0.8)
                self._ending = _HOMED
            case 0x0448 | 0x0453 if self._enabled:
                target_deg = struct.unpack("<2xi", data)[0] / self._per_deg
                target_deg += stage.reading_deg if message_id == 0x0448 else 0.0
                ramp, speed = struct.unpack_from("<2i", self._parameters[_VELOCITY], 6)
                stage.ramp_to(target_deg, speed / self._per_speed, ramp / self._per_ramp)
                self._ending = _MOVED
            case 0x046B | 0x046C:
                self.announces_ends = message_id == 0x046C
            case 0x0492:
                self._credit = _UNACKNOWLEDGED
            case _ if message_id in self._parameters:
                if len(data) == len(self._parameters[message_id]):
                    self._parameters[message_id] = data

    def _info(self) -> bytes:
        start = struct.pack("<i8sH4B", self._serial, self.model.encode(), 16, 3, 0, 1, 0)
        return start + b"SIMULATED".ljust(58, b"\0") + struct.pack("<4H", self.stage_id, 1, 0, 1)

    def _status(self, message_id: int) -> bytes:
        if self._credit == 0:
            return b""
        self._credit -= 1
        return _long(message_id, struct.pack("<HiiI", 1, self._counts(), 0, self._bits()))

    def _counts(self) -> int:
        return (round(self._stage.reading_deg * self._per_deg) + 2**31) % 2**32 - 2**31

    def _bits(self) -> int:
        stage = self._stage
        moving = 0x10 * stage.moving | 0x200 * stage.homing
        return 0x100 | moving | 0x400 * stage.homed | 0x80000000 * self._enabled
