"""Thorlabs KURIOS liquid-crystal tunable filters."""

import logging
import re
import time
from threading import Event
from typing import Literal

from stokesd.drivers.kinds import DeviceFault, DeviceTimeout, Identity, Unsupported, pause
from stokesd.drivers.liquid_crystal import LiquidCrystalFilter, LiquidCrystalSettings
from stokesd.drivers.prompt import converse
from stokesd.drivers.visa import Link, Probe
from stokesd.drivers.visa_driver import DECIMAL, became_true

# The leading line end gets rid of half a command that an earlier program may have left.
_PROBE = Probe(b"\r*IDN?\r", rb"THORLABS KURIOS[ -=?-~]*\s*>")
_GREETING = r"THORLABS KURIOS-?(\S+) +SN-?(\d+) +HW\S+ +FW(\S+?)(?: +CN-?\d+)?\s*>"
_MODES = {"narrow": 8, "medium": 4, "wide": 2}
_SWITCHING_S = {
    "VB1": {"narrow": 0.23, "medium": 0.15, "wide": 0.10},
    "WB1": {"wide": 0.04},
    "XL1": {"narrow": 0.07},
    "XE2": {"narrow": 0.25},
}
_NEWS_EVERY_S = 15.0
_BLACK = 1
_MANUAL = 1
_READY = 2
_log = logging.getLogger(__name__)


class KuriosSettings(LiquidCrystalSettings):
    bandwidth: Literal["narrow", "medium", "wide"] | None = None
    """The default is the narrowest that the head has."""


class Kurios(LiquidCrystalFilter):
    """Its black mode serves as a shutter for dark frames; `open` leaves the beam passing."""

    Settings = KuriosSettings

    def __init__(self, name: str, settings: KuriosSettings) -> None:
        super().__init__(Link(name, settings, _PROBE, baud=115200))
        self._settings = settings
        self._state: dict[str, int] = {}
        self._passing_mode = _BLACK

    def pass_beam(self, cancel: Event) -> None:
        self._select(self._passing_mode, cancel)

    def block_beam(self) -> None:
        self._select(_BLACK, Event())

    def passes_beam(self, cancel: Event) -> bool:
        return self._number("BW", cancel) != _BLACK

    def wavelength_nm(self, cancel: Event) -> float:
        wavelength_nm = self._number("WL", cancel)
        for key, wanted in self._state.items():
            if (found := self._number(key, cancel)) != wanted:
                problem = f"was reset or set by hand ({key} is {found:g}, not {wanted})"
                raise DeviceFault(self.name, problem, "Reconnect to restore its settings")
        return wavelength_nm

    def _send_wavelength(self, wavelength_nm: float, cancel: Event) -> None:
        self._say(f"WL={wavelength_nm:.3f}", "", cancel)

    def _set_up(self, greeting: bytes, cancel: Event) -> Identity:
        settings = self._settings
        head, serial, firmware = self._link.parse(greeting, _GREETING).groups()
        switching_s = _SWITCHING_S.get(head.removesuffix("/M"))
        if switching_s is None:
            known = f"The driver knows {', '.join(_SWITCHING_S)}"
            raise Unsupported(self.name, f"has the unknown head {head}", known)
        narrowest = next(iter(switching_s))
        bandwidth = settings.bandwidth or narrowest
        if bandwidth not in switching_s:
            offered = f"Set bandwidth to {' or '.join(switching_s)}"
            raise Unsupported(self.name, f"has no {bandwidth} mode", offered)
        self._settle_s = switching_s[bandwidth] if settings.settle_s is None else settings.settle_s

        self._warm_up(cancel)
        span = self._say("SP?", rf"WLmax=({DECIMAL})\s+WLmin=({DECIMAL})", cancel)
        self.range_nm = (float(span[2]), float(span[1]))
        self._state = {"OM": _MANUAL, "ST": _READY}
        self._say(f"OM={_MANUAL}", "", cancel)
        self._passing_mode = _MODES[bandwidth]
        self.pass_beam(cancel)
        limits = {
            "range_nm": list(self.range_nm),
            "bandwidth": bandwidth,
            "settle_s": self._settle_s,
            "temperature_c": self._number("TP", cancel),
        }
        return Identity("Thorlabs", f"KURIOS-{head}", serial, firmware, int(serial) == 0, limits)

    def _warm_up(self, cancel: Event) -> None:
        allowed_s = self._settings.warm_up_timeout_s
        deadline = time.monotonic() + allowed_s

        def ready() -> bool:
            return self._number("ST", cancel) == _READY

        warm = ready()
        while not warm:
            left_s = max(deadline - time.monotonic(), 0.0)
            news = "%s: warming up, at %.1f C; waiting for up to %.0f s more"
            _log.info(news, self.name, self._number("TP", cancel), left_s)
            warm = became_true(ready, min(left_s, _NEWS_EVERY_S), cancel)
            if not warm and time.monotonic() > deadline:
                problem = f"is still warming up after {allowed_s:g} s"
                raise DeviceTimeout(self.name, problem, "Check the cable to its head")

    def _select(self, mode: int, cancel: Event) -> None:
        self._say(f"BW={mode}", "", cancel)
        pause(self._settle_s, cancel)
        self._state["BW"] = mode
        self.wavelength_nm(cancel)

    def _number(self, key: str, cancel: Event) -> float:
        return float(self._say(f"{key}?", f"(?:{key} *= *)?({DECIMAL})", cancel)[1])

    def _say(self, command: str, pattern: str, cancel: Event) -> re.Match[str]:
        return converse(self._link, command, pattern, cancel, echoed=False)
