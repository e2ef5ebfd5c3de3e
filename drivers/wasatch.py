"""The control port of Wasatch OCT spectrometers that have an OctoPlus sensor."""

from threading import Event

from pydantic import Field

from stokesd.drivers.kinds import DeviceFault, Identity, Kind, Unsupported
from stokesd.drivers.visa import Link, Probe, VisaSettings
from stokesd.drivers.visa_driver import VisaDriver

# Only two things are published about a reply: a value is its first line, and success says "Ok".
# So whatever prompts and line ends surround those are let through.
_PADDING = r"[>\s\0]*"
_PROBE = Probe(b"r mdnm\r", rb"[A-Z][A-Z0-9]*_[ -~]*\r[>\s\0]*Ok")
_TICK_S = 1e-8
_READOUT_TICKS = 70


class WasatchSettings(VisaSettings):
    line_period_s: float | None = Field(None, ge=1e-6, le=1)
    """Here and below, a setting that is left out stays as the spectrometer has it."""
    exposure_s: float | None = Field(None, ge=_TICK_S, le=1)
    analog_gain: int | None = Field(None, ge=0)
    """The sensor's own code, as are `digital_gain` and `offset`."""
    digital_gain: int | None = Field(None, ge=0)
    offset: int | None = None
    reverse_pixels: bool | None = None


class Wasatch(VisaDriver):
    kind = Kind.SPECTROMETER
    Settings = WasatchSettings

    def __init__(self, name: str, settings: WasatchSettings) -> None:
        super().__init__(Link(name, settings, _PROBE))
        self._settings = settings
        self._exposure_s = settings.exposure_s
        self._period = 0
        self._written: dict[str, int] = {}

    def ping(self, cancel: Event) -> None:
        """Its spectra come another way, and would not show that it was reset."""
        for register, value in self._written.items():
            if (found := self._register(register, cancel)) != value:
                problem = f"was reset: {register} is {found}, not {value}"
                raise DeviceFault(self.name, problem, "Reconnect to restore its settings")

    def set_exposure(self, exposure_s: float, cancel: Event) -> float:
        self.ping(cancel)
        ticks = self._exposure_ticks(exposure_s)
        self._write("tint", ticks, cancel)
        self._exposure_s = ticks * _TICK_S
        return self._exposure_s

    def _prepare(self, greeting: bytes, cancel: Event) -> Identity:
        settings = self._settings
        model = greeting.split(b"\r")[0].decode()
        if not model.startswith("OCTOP"):
            known = "The driver knows the OctoPlus"
            raise Unsupported(self.name, f"has the unknown sensor {model}", known)
        old_period = self._register("tper", cancel)
        period_s = settings.line_period_s
        self._period = old_period if period_s is None else round(period_s / _TICK_S)
        exposure_s = self._exposure_s or self._register("tint", cancel) * _TICK_S
        timing = [("tint", self._exposure_ticks(exposure_s)), ("tper", self._period)]
        if self._period > old_period:
            timing.reverse()  # The exposure must fit into the period after each step.
        for register, value in (
            *timing,
            ("srce", 0),  # The sensor, and not a test pattern.
            ("pamp", settings.analog_gain),
            ("gain", settings.digital_gain),
            ("offs", settings.offset),
            ("revr", settings.reverse_pixels),
        ):
            if value is not None:
                self._write(register, int(value), cancel)
        serial, firmware = (self._read(key, "[ -=?-~]+", cancel) for key in ("deid", "dfwv"))
        limits = {
            "exposure_s": [_TICK_S, (self._period - _READOUT_TICKS) * _TICK_S],
            "line_period_s": self._period * _TICK_S,
        }
        return Identity("Wasatch Photonics", model, serial, firmware, serial[:3] == "SIM", limits)

    def _exposure_ticks(self, exposure_s: float) -> int:
        longest = self._period - _READOUT_TICKS
        if not 0.5 < exposure_s / _TICK_S < longest + 0.5:
            problem = f"cannot expose for {exposure_s:g} s"
            remedy = f"Its line period allows {_TICK_S:g} to {longest * _TICK_S:g} s"
            raise Unsupported(self.name, problem, remedy)
        return round(exposure_s / _TICK_S)

    def _write(self, register: str, value: int, cancel: Event) -> None:
        self._written.pop(register, None)
        self._link.ask(f"w {register} {value}\r".encode(), b"Ok", _PADDING, cancel)
        if (kept := self._register(register, cancel)) != value:
            problem = f"kept {kept} when {register} was set to {value}"
            raise DeviceFault(self.name, problem, "Choose a value that the sensor allows")
        self._written[register] = value

    def _register(self, register: str, cancel: Event) -> int:
        return int(self._read(register, r"-?\d{1,10}", cancel))

    def _read(self, register: str, pattern: str, cancel: Event) -> str:
        reply = f"{_PADDING}({pattern}) *(?:\r{_PADDING})?"
        return self._link.ask(f"r {register}\r".encode(), b"Ok", reply, cancel)[1].strip()
