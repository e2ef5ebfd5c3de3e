"""Thorlabs FW102C and FW212C filter wheels, as a filter with fixed bands."""

from threading import Event
from typing import Annotated, Literal

from pydantic import Field, field_validator

from stokesd.drivers.kinds import DeviceFault, Identity, Kind, Unsupported
from stokesd.drivers.prompt import converse
from stokesd.drivers.visa import Link, Probe, VisaSettings
from stokesd.drivers.visa_driver import VisaDriver

_PROBE = Probe(b"\r*idn?\r", rb"THORLABS FW102C[ -=?-~]+\s*>")
_SAME_BAND_NM = 0.01


class Fw102cSettings(VisaSettings):
    slots_nm: dict[Annotated[int, Field(ge=1, le=12)], Annotated[float, Field(gt=0)]] = Field(
        min_length=1
    )
    """The centre wavelength of the filter in each slot that has one: `{1 = 450, 2 = 550}`."""
    baud: Literal[9600, 115200] = 115200
    step_s: float = Field(1.0, gt=0, le=60)
    """How long the wheel takes from one slot to the next."""

    @field_validator("slots_nm")
    @classmethod
    def _are_distinct(cls, slots_nm: dict[int, float]) -> dict[int, float]:
        if len(set(slots_nm.values())) < len(slots_nm):
            raise ValueError("two slots have the same wavelength; list only the one to use")
        return slots_nm


class Fw102c(VisaDriver):
    kind = Kind.FILTER
    Settings = Fw102cSettings

    def __init__(self, name: str, settings: Fw102cSettings) -> None:
        super().__init__(Link(name, settings, _PROBE, baud=settings.baud))
        self._settings = settings
        self.bands_nm = tuple(sorted(settings.slots_nm.values()))
        self.range_nm = (self.bands_nm[0], self.bands_nm[-1])
        self._slots = 6
        self._tuned_nm: float | None = None

    def tune(self, wavelength_nm: float, cancel: Event) -> float:
        slot = self._slot_of(wavelength_nm)
        # The prompt comes when the wheel has stopped. Twice the longest move is allowed.
        self._say(f"pos={slot}", cancel, extra_s=self._slots * self._settings.step_s)
        if (reached := self._number("pos?", cancel)) != slot:
            problem = f"stopped at slot {reached} instead of {slot}"
            raise DeviceFault(self.name, problem, "Check that the wheel turns freely")
        self._tuned_nm = self._settings.slots_nm[slot]
        return self._tuned_nm

    def wavelength_nm(self, cancel: Event) -> float:
        slot = self._number("pos?", cancel)
        if slot not in self._settings.slots_nm:
            problem = f"is at slot {slot}, which slots_nm does not list"
            raise DeviceFault(self.name, problem, "Tune it to one of its bands")
        return self._settings.slots_nm[slot]

    def tune_time_s(self, from_nm: float, to_nm: float) -> float:
        steps = abs(self._slot_of(to_nm) - self._slot_of(from_nm))
        return min(steps, self._slots - steps) * self._settings.step_s

    def _prepare(self, greeting: bytes, cancel: Event) -> Identity:
        firmware = self._link.parse(greeting, r"(?s).*version +([^\s>]+).*")[1]
        slots_nm = self._settings.slots_nm
        self._slots = self._number("pcount?", cancel)
        if max(slots_nm) > self._slots:
            problem = f"has {self._slots} slots, but slots_nm lists slot {max(slots_nm)}"
            raise Unsupported(self.name, problem, "Correct slots_nm")
        self._say("speed=1", cancel)
        self._say("sensors=0", cancel)  # The position sensors' light must be off at rest.
        here_nm = slots_nm.get(self._number("pos?", cancel), self.bands_nm[0])
        self.tune(self._tuned_nm or here_nm, cancel)
        model = "FW212C" if self._slots == 12 else "FW102C"
        limits = {"bands_nm": list(self.bands_nm)}
        return Identity("Thorlabs", model, "", firmware, b"SIMULATED" in greeting, limits)

    def _slot_of(self, wavelength_nm: float) -> int:
        for slot, band_nm in self._settings.slots_nm.items():
            if abs(band_nm - wavelength_nm) <= _SAME_BAND_NM:
                return slot
        bands = f"It holds {', '.join(f'{band:g}' for band in self.bands_nm)} nm"
        raise Unsupported(self.name, f"has no filter for {wavelength_nm:g} nm", bands)

    def _number(self, query: str, cancel: Event) -> int:
        return int(converse(self._link, query, r"(\d{1,2})", cancel, echoed=True)[1])

    def _say(self, command: str, cancel: Event, extra_s: float = 0.0) -> None:
        converse(self._link, command, "", cancel, echoed=True, extra_s=extra_s)
