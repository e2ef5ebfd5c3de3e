"""Thorlabs Elliptec ELL14 rotation mounts on one bus."""

import random
import re
from typing import Any

from stokesd.sim.table import Table, Track
from stokesd.sim.wire.device import WireDevice
from stokesd.sim.wire.stage import Stage

_PULSES_PER_DEG = 143360 / 360
_DATA_LENGTHS = {"ho": 1, "ca": 1, "ga": 1, "sv": 2, "ma": 8, "mr": 8, "sj": 8, "so": 8}
_START_S, _SPEED_DEG_S, _HOME_SEARCH_S, _GIVES_UP_S = 0.18, 470.0, 0.78, 1.0
_OK, _MECHANICAL_TIMEOUT, _UNKNOWN, _OUT_OF_RANGE, _BUSY = 0x00, 0x02, 0x03, 0x04, 0x09


def _word(value: float) -> str:
    return f"{round(value) & 0xFFFFFFFF:08X}"


class _Unit:
    def __init__(self, address: str, stage: Stage, table: Table) -> None:
        self.address = address
        self.stage = stage
        self._table = table
        self._scatter = random.Random(address)

    def power_on(self) -> None:
        self.stage.power_on()
        self.ends_s: float | None = None
        self._jog, self._speed, self._error = 0x4600, 100, _OK

    def end_of_move(self) -> str:
        if self.ends_s is None or self._table.now_s() < self.ends_s:
            return ""
        self.ends_s = None
        if self.stage.jammed:
            self.stage.stop()
            self._error = _MECHANICAL_TIMEOUT
            return f"GS{self._error:02X}"
        return self._position()

    def answer(self, command: str, data: str, identity: str) -> str:
        if self.ends_s is not None:
            return f"GS{_BUSY:02X}"
        if not re.fullmatch("[0-9A-F]*", data):
            return f"GS{_OUT_OF_RANGE:02X}"
        value = int(data or "0", 16)
        value -= (value & 0x80000000) << 1
        here = self.stage.reading_deg * _PULSES_PER_DEG
        targets = {"ma": value, "mr": here + value, "fw": here + self._jog, "bw": here - self._jog}
        if command in targets or command == "ho":
            self._set_off(targets.get(command))
            return ""
        if command == "gs":
            error, self._error = self._error, _OK
            return f"GS{error:02X}"
        if command == "sj":
            self._jog = value
        elif command == "sv" and 0 < value <= 100:
            self._speed = value
        elif command == "ca":
            self.address = data
        elif command not in ("us", "st"):
            return {
                "in": "IN" + identity,
                "gp": self._position(),
                "gj": "GJ" + _word(self._jog),
                "go": "HO" + _word(0),
                "gv": f"GV{self._speed:02X}",
                "sv": f"GS{_OUT_OF_RANGE:02X}",
            }.get(command, f"GS{_UNKNOWN:02X}")
        return f"GS{_OK:02X}"

    def _set_off(self, target: float | None) -> None:
        stage, speed_deg_s = self.stage, _SPEED_DEG_S * self._speed / 100
        miss = self._scatter.randint(-3, 3)
        if target is None:
            stage.home(speed_deg_s, _HOME_SEARCH_S, miss / _PULSES_PER_DEG)
        else:
            target_deg = (round(target) + miss) / _PULSES_PER_DEG
            stage.move(target_deg, _START_S + abs(target_deg - stage.reading_deg) / speed_deg_s)
        self.ends_s = stage.remaining_s + self._table.now_s() + _GIVES_UP_S * stage.jammed

    def _position(self) -> str:
        return "PO" + _word(self.stage.reading_deg * _PULSES_PER_DEG)


class ElliptecSimulator(WireDevice):
    """The unit at the first address turns the table's rotator; `optics` holds every unit's."""

    driver = "elliptec"
    identity = "0E0000000020201501016800023000"

    def __init__(
        self,
        name: str,
        table: Table,
        *,
        addresses: str = "0",
        zero_deg: float = 0.0,
        direction: int = 1,
    ) -> None:
        super().__init__(name, table)
        self.optics = {address: Track(table.now_s, 0.0) for address in addresses}
        self.optics[addresses[0]] = table.rotator_deg
        self._units = [
            _Unit(address, Stage(self, optic, zero_deg, direction), table)
            for address, optic in self.optics.items()
        ]

    def power_on(self) -> None:
        for unit in self._units:
            unit.power_on()

    def driver_settings(self) -> dict[str, Any]:
        first = self._units[0]
        return {"address": first.address, **first.stage.mounting, "rest_s": self.table.wall_s(0.1)}

    def take_request(self, received: bytearray) -> bytes | None:
        """Requests have no terminator: their length follows from the command."""
        while received:
            size = 3 + _DATA_LENGTHS.get(received[1:3].decode("latin-1"), 0)
            if received[0] not in b"0123456789ABCDEF":
                del received[0]
            elif (line_end := received.find(b"\r", 0, size)) >= 0:
                del received[:line_end]
            elif len(received) < size:
                break
            else:
                request = bytes(received[:size])
                del received[:size]
                return request
        return None

    def answer(self, request: bytes) -> bytes:
        text = request.decode("latin-1")
        for unit in self._units:
            if unit.address == text[0]:
                return self._framed(unit, unit.answer(text[1:3], text[3:], self.identity))
        return b""

    def unrequested(self) -> bytes:
        return b"".join(self._framed(unit, unit.end_of_move()) for unit in self._units)

    def quiet_s(self) -> float | None:
        ends_s = [unit.ends_s for unit in self._units if unit.ends_s is not None]
        return min(ends_s) - self.table.now_s() if ends_s else None

    @staticmethod
    def _framed(unit: _Unit, reply: str) -> bytes:
        return f"{unit.address}{reply}\r\n".encode() if reply else b""
