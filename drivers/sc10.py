"""The Thorlabs SC10 shutter controller.

Its one command for the shutter, `ens`, toggles. So the state is always read first, and a toggle
whose reply was lost is never simply repeated.
"""

import logging
from contextlib import suppress
from threading import Event
from typing import Literal

from stokesd.drivers.kinds import DeviceError, DeviceFault, Identity, Kind
from stokesd.drivers.prompt import converse
from stokesd.drivers.visa import Link, Probe, VisaSettings
from stokesd.drivers.visa_driver import VisaDriver, became_true

_PROBE = Probe(b"\rid?\r", rb"THORLABS SC10 VERSION [ -=?-~]+\s*>")
_MANUAL = 1
_BLOCKING_ATTEMPTS = 3
_log = logging.getLogger(__name__)


class Sc10Settings(VisaSettings):
    baud: Literal[9600, 115200] = 9600


class Sc10(VisaDriver):
    kind = Kind.SHUTTER
    Settings = Sc10Settings

    def __init__(self, name: str, settings: Sc10Settings) -> None:
        super().__init__(Link(name, settings, _PROBE, baud=settings.baud))
        self._settings = settings
        self._in_charge = False
        self._may_pass = False

    def close(self) -> None:
        if self._in_charge and (self._link.is_open or self._may_pass):
            try:
                self.block_beam()
            except DeviceError as error:
                _log.error("The beam may still pass. %s", error)
        self._in_charge = False
        super().close()

    def pass_beam(self, cancel: Event) -> None:
        if self._flag("interlock?", cancel):
            raise DeviceFault(self.name, "has a tripped interlock", "Close the interlock circuit")
        self._may_pass = True
        try:
            self._switch(True, cancel)
        except BaseException:
            with suppress(DeviceError):
                self.block_beam()
            raise

    def block_beam(self) -> None:
        """Tries more than once, and reconnects if it has to."""
        never = Event()
        for attempts_left in reversed(range(_BLOCKING_ATTEMPTS)):
            try:
                if self._in_charge and not self._link.is_open:
                    self._link.open(never)
                self._switch(False, never)
            except DeviceError:
                if not attempts_left:
                    raise
            else:
                self._may_pass = False
                return

    def passes_beam(self, cancel: Event) -> bool:
        return not self._flag("closed?", cancel)

    def _prepare(self, greeting: bytes, cancel: Event) -> Identity:
        firmware = self._link.parse(greeting, r"(?s).*VERSION +([^\s>]+).*")[1]
        self.block_beam()
        self._in_charge = True
        self._say(f"mode={_MANUAL}", "", cancel)
        if self._say("mode?", r"(\d)", cancel)[0] != str(_MANUAL):
            raise DeviceFault(self.name, "did not enter manual mode", "Switch it off and on")
        return Identity("Thorlabs", "SC10", "", firmware, b"SIMULATED" in greeting)

    def _switch(self, passing: bool, cancel: Event) -> None:
        if self._flag("ens?", cancel) != passing:
            self._say("ens", "", cancel)
        allowed_s = self._settings.timeout_s
        if not became_true(lambda: self.passes_beam(cancel) == passing, allowed_s, cancel):
            problem = f"did not {'open' if passing else 'close'} within {allowed_s:g} s"
            raise DeviceFault(self.name, problem, "Check the key switch and the shutter's cable")

    def _flag(self, query: str, cancel: Event) -> bool:
        return self._say(query, "([01])", cancel)[0] == "1"

    def _say(self, command: str, pattern: str, cancel: Event) -> tuple[str, ...]:
        return converse(self._link, command, pattern, cancel, echoed=True).groups()
