"""A rotation stage on a Newport ESP301 or ESP300 motion controller."""

from threading import Event

from pydantic import Field

from stokesd.drivers.kinds import DeviceFault, DeviceTimeout, Identity, Unsupported
from stokesd.drivers.rotator import CHECK_STAGE, RotationStage, RotatorSettings, ramped_time_s
from stokesd.drivers.visa import Link, Probe
from stokesd.drivers.visa_driver import DECIMAL, became_true

_PROBE = Probe(b"VE?\r", rb"ESP\d+ Version [ -~]+\r")
_MODELS = ("ESP300", "ESP301")
_DEGREES = 7
_SOFTWARE_LIMITS = (6, 7)
_ERROR_QUEUE = 10


class Esp301Settings(RotatorSettings):
    axis: int = Field(1, ge=1, le=3)
    baud: int = Field(19200, gt=0)
    """19200 on the RS-232 port. The USB port is said to need 921600."""
    speed_deg_s: float = Field(10.0, ge=0.1)
    acceleration_deg_s2: float = Field(20.0, ge=0.1)
    home_mode: int = Field(1, ge=1, le=6)
    """The argument of `OR`: which switch and index pulse mark home."""


class Esp301(RotationStage):
    Settings = Esp301Settings

    def __init__(self, name: str, settings: Esp301Settings) -> None:
        super().__init__(name, settings)
        self._settings = settings
        self._link = Link(name, settings, _PROBE, baud=settings.baud, rts_cts=True)

    def close(self) -> None:
        self._link.close()

    def _connect(self, cancel: Event) -> Identity:
        greeting = self._link.open(cancel)
        model, firmware = self._link.parse(greeting, r"(\w+) Version +(\S+).*").groups()
        if model not in _MODELS:
            known = f"The driver knows the {' and the '.join(_MODELS)}"
            raise Unsupported(self.name, f"is the unknown model {model}", known)
        if (unit := self._number("SN?", cancel)) != _DEGREES:
            problem = f"does not count axis {self._settings.axis} in degrees (unit {unit:g})"
            raise Unsupported(self.name, problem, "Set axis to that of the rotation stage")
        limits = {
            "axis": self._settings.axis,
            "travel_deg": [self._number("SL?", cancel), self._number("SR?", cancel)],
        }
        return Identity("Newport", model, "", firmware, b"SIMULATED" in greeting, limits)

    def _seek_home(self, cancel: Event) -> None:
        settings = self._settings
        for _ in range(_ERROR_QUEUE):
            if self._next_error(cancel)[0] == 0:
                break
        self._command("MO", cancel)
        for key, value in (("VA", settings.speed_deg_s), ("AC", settings.acceleration_deg_s2)):
            self._command(f"{key}{value:.4f}", cancel)
            if abs((kept := self._number(f"{key}?", cancel)) - value) > 0.01 * value:
                problem = f"kept {kept:g} when {key} was set to {value:g}"
                raise DeviceFault(self.name, problem, "Choose a value that the stage allows")
        self._command(f"OR{settings.home_mode}", cancel)
        if not self._came_to_rest(settings.home_timeout_s, cancel):
            problem = f"did not find its home within {settings.home_timeout_s:g} s"
            raise DeviceTimeout(self.name, problem, CHECK_STAGE)

    def _read(self, cancel: Event) -> float | None:
        # The motor is off after a loss of power and after a following error, and only homing
        # switches it on: so that is the "homed" flag.
        position_deg = self._number("TP", cancel)
        return position_deg if self._number("MO?", cancel) == 1 else None

    def _drive(self, stage_deg: float, expected_s: float, cancel: Event) -> None:
        self._command(f"PA{stage_deg:.4f}", cancel)
        allowed_s = 1.5 * expected_s + self._settings.timeout_s
        if not self._came_to_rest(allowed_s, cancel):
            problem = f"did not reach its target within {allowed_s:.3g} s"
            raise DeviceFault(self.name, problem, CHECK_STAGE)

    def _halt(self) -> None:
        self._link.write_urgently(self._line("ST"))

    def _travel_s(self, distance_deg: float) -> float:
        settings = self._settings
        return ramped_time_s(distance_deg, settings.speed_deg_s, settings.acceleration_deg_s2)

    def _came_to_rest(self, timeout_s: float, cancel: Event) -> bool:
        at_rest = became_true(lambda: self._number("MD?", cancel) == 1, timeout_s, cancel)
        self._raise_error("the move", cancel)
        return at_rest

    def _command(self, command: str, cancel: Event) -> None:
        with self._link.exchange(cancel):
            self._link.write(self._line(command))
        self._raise_error(repr(command), cancel)

    def _raise_error(self, cause: str, cancel: Event) -> None:
        code, text = self._next_error(cancel)
        problem = f"reports error {code} ({text}) after {cause}"
        if code > 100 and code % 100 in _SOFTWARE_LIMITS:
            raise Unsupported(self.name, problem, "Stay within the travel of the stage")
        if code:
            raise DeviceFault(self.name, problem, CHECK_STAGE)

    def _next_error(self, cancel: Event) -> tuple[int, str]:
        reply = self._link.ask(b"TB?\r", b"\r", r"(\d{1,4}), *\d+, *([ -~]*)", cancel)
        return int(reply[1]), reply[2]

    def _number(self, query: str, cancel: Event) -> float:
        return float(self._link.ask(self._line(query), b"\r", DECIMAL, cancel)[0])

    def _line(self, command: str) -> bytes:
        return f"{self._settings.axis}{command}\r".encode()
