"""CRi VariSpec liquid-crystal tunable filters."""

import logging
from threading import Event
from typing import Literal

from stokesd.drivers.kinds import DeviceFault, DeviceTimeout, Identity
from stokesd.drivers.liquid_crystal import LiquidCrystalFilter, LiquidCrystalSettings
from stokesd.drivers.visa import Link, Probe
from stokesd.drivers.visa_driver import DECIMAL, became_true

_VERSION = rf"[vV] *([\w.]+) +({DECIMAL}) +({DECIMAL}) +(\d{{1,12}})"
# Escape empties the filter's input buffer, and B0 selects the reply format that is parsed here.
_PROBE = Probe(b"\x1bB0\rV?\r", _VERSION.encode() + rb" *\r")
_SETTLE_S = 0.2
_INITIALISED, _EXERCISED, _ERROR_PENDING = 0x01, 0x02, 0x20
_log = logging.getLogger(__name__)


class VariSpecSettings(LiquidCrystalSettings):
    baud: Literal[9600, 115200] = 115200


class VariSpec(LiquidCrystalFilter):
    Settings = VariSpecSettings

    def __init__(self, name: str, settings: VariSpecSettings) -> None:
        super().__init__(Link(name, settings, _PROBE, baud=settings.baud))
        self._settings = settings

    def wavelength_nm(self, cancel: Event) -> float:
        reply = self._query("W", rf"{DECIMAL}|\*", cancel)
        status = self._flag(b"@", cancel)
        if status & _ERROR_PENDING or reply == "*":
            code = self._query("R", r"\d+", cancel)
            self._command("R1", cancel)
            raise DeviceFault(self.name, f"reports error {code}", "Its manual lists the codes")
        if not status & _INITIALISED:
            raise DeviceFault(self.name, "was reset", "Reconnect to initialise it")
        return float(reply)

    def _send_wavelength(self, wavelength_nm: float, cancel: Event) -> None:
        self._command(f"W {wavelength_nm:.3f}", cancel)
        self._await_idle(self._settings.timeout_s, cancel)

    def _set_up(self, greeting: bytes, cancel: Event) -> Identity:
        settings = self._settings
        firmware, low, high, serial = self._link.parse(greeting, _VERSION).groups()
        self.range_nm = (float(low), float(high))
        self._settle_s = _SETTLE_S if settings.settle_s is None else settings.settle_s
        self._command("R1", cancel)
        self._command("G0", cancel)  # A pulse on the sync input must not retune it.
        for bit, command in ((_INITIALISED, "I1"), (_EXERCISED, "E1")):
            if not self._flag(b"@", cancel) & bit:
                _log.info("%s: preparing its crystals (%s)", self.name, command)
                self._command(command, cancel)
                self._await_idle(settings.warm_up_timeout_s, cancel)
        self.wavelength_nm(cancel)
        limits = {"range_nm": list(self.range_nm), "settle_s": self._settle_s}
        return Identity("CRi", "VariSpec", serial, firmware, int(serial) == 0, limits)

    def _await_idle(self, timeout_s: float, cancel: Event) -> None:
        if not became_true(lambda: self._flag(b"!", cancel) == ord(">"), timeout_s, cancel):
            problem = f"is still busy after {timeout_s:g} s"
            raise DeviceTimeout(self.name, problem, "Check the cable to its optics module")

    def _flag(self, request: bytes, cancel: Event) -> int:
        with self._link.exchange(cancel):
            self._link.write(request)
            reply = self._link.read_exactly(2)
            if reply[:1] != request or (request == b"!" and reply[1:] not in b"<>"):
                raise self._link.bad_reply(reply)
            return reply[1]

    def _command(self, command: str, cancel: Event) -> None:
        with self._link.exchange(cancel):
            self._send(command)

    def _query(self, letter: str, pattern: str, cancel: Event) -> str:
        with self._link.exchange(cancel):
            self._send(f"{letter}?")
            return self._link.parse(self._link.read_until(b"\r"), f"(?i){letter} *({pattern})")[1]

    def _send(self, command: str) -> None:
        self._link.write(f"{command}\r".encode())
        if (echo := self._link.read_until(b"\r")) != command.encode():
            raise self._link.bad_reply(echo)
