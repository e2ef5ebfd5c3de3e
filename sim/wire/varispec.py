"""A CRi VariSpec for the visible range. The palette and sleep are not simulated."""

import math
from typing import Any

from stokesd.sim.faults import Fault
from stokesd.sim.wire.device import WireDevice

_RANGE_NM = (400.0, 720.0)
_SWITCHING_S, _PREPARING_S = 0.05, 0.5
_SYNTAX_ERROR, _NOT_INITIALISED, _OUT_OF_RANGE = 1, 4, 12


class VariSpecSimulator(WireDevice):
    driver = "varispec"

    def power_on(self) -> None:
        self._prepared = 0
        self._error = 0
        self._busy_until_s = 0.0
        self._wavelength_nm: float | None = 550.0
        self.table.wavelength_nm.move(550.0)

    def driver_settings(self) -> dict[str, Any]:
        return {"settle_s": self.table.wall_s(_SWITCHING_S)}

    def take_request(self, received: bytearray) -> bytes | None:
        line_end = received.find(b"\r")
        del received[: received.rfind(b"\x1b", 0, len(received) if line_end < 0 else line_end) + 1]
        if received.startswith((b"@", b"!")):
            return bytes([received.pop(0)])
        return super().take_request(received)

    def answer(self, request: bytes) -> bytes:
        if request == b"@":
            return b"@" + bytes([0x40 | self._prepared | (0x20 if self._error else 0)])
        if request == b"!":
            return b"!<" if self.table.now_s() < self._busy_until_s else b"!>"
        command = request.decode("latin-1").upper().replace(" ", "")
        reply = self._readings().get(command)
        if reply is None:
            self._obey(command)
        return request + b"\r" + (f"{reply}\r".encode() if reply else b"")

    def _readings(self) -> dict[str, str]:
        return {
            "V?": f"v 137 {_RANGE_NM[0]:.2f} {_RANGE_NM[1]:.2f} 00000",
            "W?": "W*" if self._wavelength_nm is None else f"W {self._wavelength_nm:.3f}",
            "R?": f"R {self._error}",
        }

    def _obey(self, command: str) -> None:
        if command in ("I1", "E1"):
            self._prepared |= 1 if command == "I1" else 2
            self._busy_until_s = self.table.now_s() + _PREPARING_S
        elif command == "R1":
            self._error = 0
        elif command.startswith("W"):
            try:
                self._tune(float(command[1:]))
            except ValueError:
                self._error = _SYNTAX_ERROR
        elif command not in ("", "B0", "G0", "G1", "M0", "M4"):
            self._error = _SYNTAX_ERROR

    def _tune(self, wavelength_nm: float) -> None:
        self._busy_until_s = 0.0
        if not self._prepared & 1:
            self._error = _NOT_INITIALISED
        elif not _RANGE_NM[0] <= wavelength_nm <= _RANGE_NM[1]:
            self._error, self._wavelength_nm = _OUT_OF_RANGE, None
        elif self.strikes(Fault.STALL):
            self._busy_until_s = math.inf
        else:
            self._wavelength_nm = wavelength_nm
            self.table.wavelength_nm.move(wavelength_nm, _SWITCHING_S)
