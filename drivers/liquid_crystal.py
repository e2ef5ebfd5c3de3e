"""What liquid-crystal tunable filters share. None reports settling, so the host waits."""

import time
from abc import abstractmethod
from threading import Event

from pydantic import Field

from stokesd.drivers.kinds import DeviceFault, Identity, Kind, Unsupported, pause
from stokesd.drivers.visa import Link, VisaSettings
from stokesd.drivers.visa_driver import VisaDriver

_TOLERANCE_NM = 0.51  # A head may round to whole nanometres.


class LiquidCrystalSettings(VisaSettings):
    settle_s: float | None = Field(None, ge=0, le=60)
    """The wait after tuning. The default is the model's worst switching time."""
    warm_up_timeout_s: float = Field(600.0, gt=0)
    """How long opening waits for the filter to become ready."""


class LiquidCrystalFilter(VisaDriver):
    kind = Kind.FILTER
    bands_nm: tuple[float, ...] | None = None

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.range_nm = (0.0, 0.0)
        self._settle_s = 0.0
        self._tuned_nm: float | None = None
        self._settled = False

    @abstractmethod
    def _set_up(self, greeting: bytes, cancel: Event) -> Identity:
        """Also sets `range_nm` and `_settle_s`."""

    @abstractmethod
    def _send_wavelength(self, wavelength_nm: float, cancel: Event) -> None: ...

    @abstractmethod
    def wavelength_nm(self, cancel: Event) -> float:
        """Raises `DeviceFault` if the filter is no longer as it was set up."""

    def tune(self, wavelength_nm: float, cancel: Event) -> float:
        low, high = self.range_nm
        if self._link.is_open and not low <= wavelength_nm <= high:
            problem = f"cannot tune to {wavelength_nm:g} nm"
            raise Unsupported(self.name, problem, f"Its range is {low:g} to {high:g} nm")
        if self._settled and wavelength_nm == self._tuned_nm == self.wavelength_nm(cancel):
            return wavelength_nm
        self._settled = False
        self._send_wavelength(wavelength_nm, cancel)
        settled_at = time.monotonic() + self._settle_s
        reached_nm = self.wavelength_nm(cancel)  # While it settles, the dialogue costs no time.
        pause(settled_at - time.monotonic(), cancel)
        if reached_nm != wavelength_nm:
            reached_nm = self.wavelength_nm(cancel)
        if abs(reached_nm - wavelength_nm) > _TOLERANCE_NM:
            problem = f"is at {reached_nm:g} nm after tuning to {wavelength_nm:g} nm"
            raise DeviceFault(self.name, problem, "Check that nothing else controls it")
        self._tuned_nm, self._settled = wavelength_nm, True
        return reached_nm

    def tune_time_s(self, from_nm: float, to_nm: float) -> float:
        return 0.0 if from_nm == to_nm else self._settle_s

    def _prepare(self, greeting: bytes, cancel: Event) -> Identity:
        self._settled = False
        identity = self._set_up(greeting, cancel)
        if self._tuned_nm is not None:
            self.tune(self._tuned_nm, cancel)
        return identity
