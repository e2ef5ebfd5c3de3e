"""A Newport ESP301 with a rotation stage on axis 1, and nothing on the others."""

import math
import re
from collections import deque
from typing import Any

from stokesd.sim.table import Table
from stokesd.sim.wire.device import WireDevice
from stokesd.sim.wire.stage import Stage

_ERRORS = {
    0: "NO ERROR DETECTED",
    6: "COMMAND DOES NOT EXIST",
    7: "PARAMETER OUT OF RANGE",
    9: "AXIS NUMBER OUT OF RANGE",
    37: "AXIS NUMBER MISSING",
    38: "COMMAND PARAMETER MISSING",
    101: "PARAMETER OUT OF RANGE",
    106: "POSITIVE SOFTWARE LIMIT DETECTED",
    107: "NEGATIVE SOFTWARE LIMIT DETECTED",
    113: "MOTOR NOT ENABLED",
}
_COMMAND = re.compile(r"(\d{0,3})([A-Z]{2})(.*)")
_HIGHEST = {"VA": 80.0, "AC": 320.0}


class Esp301Simulator(WireDevice):
    driver = "esp301"
    identity = "ESP301 Version 3.0.1 SIMULATED"

    def __init__(
        self, name: str, table: Table, *, zero_deg: float = 0.0, direction: int = 1
    ) -> None:
        super().__init__(name, table)
        self._stage = Stage(self, table.rotator_deg, zero_deg, direction)

    def power_on(self) -> None:
        self._stage.power_on()
        self._errors: deque[int] = deque(maxlen=10)
        self.values = {"VA": 20.0, "AC": 80.0, "SL": -360.0, "SR": 360.0, "SN": 7.0, "MO": 0.0}

    def driver_settings(self) -> dict[str, Any]:
        return self._stage.mounting

    def answer(self, request: bytes) -> bytes:
        commands = "".join(request.decode("latin-1").upper().split()).split(";")
        replies = [self._run(command) for command in commands if command]
        return "".join(f"{reply}\r\n" for reply in replies if reply).encode()

    def _run(self, command: str) -> str:
        if not (match := _COMMAND.fullmatch(command)):
            return self._fail(6)
        axis, key, argument = match.groups()
        if key == "VE":
            return self.identity
        if key in ("TE", "TB"):
            code = self._errors.popleft() if self._errors else 0
            ticks = int(self.table.now_s() / 4e-4)
            return str(code) if key == "TE" else f"{code}, {ticks}, {_ERRORS[code]}"
        if axis != "1":
            return self._fail(9 if axis else 37)
        if key == "TP":
            return f"{self._stage.reading_deg:.4f}"
        if key == "MD":
            return "0" if self._stage.moving else "1"
        if argument == "?":
            return f"{self.values[key]:g}" if key in self.values else self._fail(6)
        try:
            value = float(argument) if argument else None
        except ValueError:
            return self._fail(7)
        return self._obey(key, value) if math.isfinite(value or 0) else self._fail(7)

    def _obey(self, key: str, value: float | None) -> str:
        stage, values = self._stage, self.values
        if key in ("MO", "MF"):
            values["MO"] = float(key == "MO")
        elif key == "ST":
            stage.stop()
        elif key == "WS":
            self.table.sleep(stage.remaining_s, self.closing)
        elif key == "DH":
            stage.define(value or 0.0)
        elif key not in ("OR", "PA", "PR", *values):
            return self._fail(6)
        elif key not in values and not values["MO"]:
            return self._fail(113)
        elif key == "OR":
            stage.home(speed_deg_s=20.0, search_s=1.0)
        elif value is None:
            return self._fail(38)
        elif key in values:
            if key in _HIGHEST and not 0 < value <= _HIGHEST[key]:
                return self._fail(101)
            values[key] = value
        else:
            target_deg = value + (stage.reading_deg if key == "PR" else 0.0)
            if not values["SL"] <= target_deg <= values["SR"]:
                return self._fail(106 if target_deg > values["SR"] else 107)
            stage.ramp_to(target_deg, values["VA"], values["AC"])
        return ""

    def _fail(self, code: int) -> str:
        self._errors.append(code)
        return ""
