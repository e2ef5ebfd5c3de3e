"""One device of a rig, with its health."""

import logging
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, cast

from stokesd.daemon.config import DeviceConfig
from stokesd.drivers.kinds import (
    Camera,
    Device,
    DeviceError,
    Filter,
    Identity,
    Kind,
    Pingable,
    Rotator,
    Shutter,
    Spectrometer,
)
from stokesd.protocol.commands import DeviceStatus
from stokesd.protocol.strict import suggestion

log = logging.getLogger(__name__)

_Action = Callable[[Any, Any, threading.Event], object]


def _turn(rotator: Rotator, angle_deg: float, cancel: threading.Event) -> float:
    return rotator.move_to(angle_deg, cancel)


def _home(rotator: Rotator, _: bool, cancel: threading.Event) -> None:
    rotator.home(cancel)


def _tune(filter: Filter, wavelength_nm: float, cancel: threading.Event) -> float:
    return filter.tune(wavelength_nm, cancel)


def _expose(camera: Camera, exposure_s: float, _: threading.Event) -> float:
    return camera.set_exposure(exposure_s)


def _integrate(spectrometer: Spectrometer, exposure_s: float, cancel: threading.Event) -> float:
    return spectrometer.set_exposure(exposure_s, cancel)


def _shutter(shutter: Shutter, beam: bool, cancel: threading.Event) -> None:
    shutter.pass_beam(cancel) if beam else shutter.block_beam()


_BY_HAND: dict[Kind, dict[str, tuple[type, _Action]]] = {
    Kind.ROTATOR: {"angle_deg": (float, _turn), "home": (bool, _home)},
    Kind.FILTER: {"wavelength_nm": (float, _tune)},
    Kind.CAMERA: {"exposure_s": (float, _expose)},
    Kind.SPECTROMETER: {"exposure_s": (float, _integrate)},
    Kind.SHUTTER: {"beam": (bool, _shutter)},
}
_RESTORED = ("angle_deg", "wavelength_nm", "exposure_s")
"""Set again after reconnecting. A shutter is never reopened unasked."""


class Slot:
    """Whoever holds `lock` may use the device, and call anything here."""

    def __init__(self, device: Device, config: DeviceConfig) -> None:
        self.device = device
        self.config = config
        self.lock = threading.Lock()
        self.identity: Identity | None = None
        self.error: str | None = None
        self.reconnections = 0
        self.position: dict[str, Any] = {}
        """As last read back. It is replaced, never changed."""
        self._by_hand: dict[str, Any] = {}

    def open(self, cancel: threading.Event) -> None:
        try:
            self.identity = self.device.open(cancel)
            for key, value in list(self._by_hand.items()):
                self.set(key, value, cancel)
            self.read_back(cancel)
        except BaseException as error:
            if isinstance(error, DeviceError):
                self.error = str(error)
            self.close()
            raise
        self.error = None

    def close(self) -> None:
        """A driver that raises, as none should, must not keep the others from being made safe."""
        try:
            self.device.close()
        except Exception:
            log.exception("%s could not be closed", self.device.name)

    def reopen(self, cancel: threading.Event) -> None:
        self.close()
        self.open(cancel)
        self.reconnections += 1

    def check(self, key: str, value: Any) -> None:
        """Refuse what `set` could not do."""
        where = f"{self.device.name}.{key}"
        actions = _BY_HAND.get(self.config.kind, {})
        if key not in actions:
            raise ValueError(f"{where} cannot be set by hand; {suggestion(key, actions)}")
        if actions[key][0] is bool:
            if not isinstance(value, bool):
                raise ValueError(f"{where} must be true or false, not {value!r:.40}")
        elif type(value) not in (int, float) or not abs(value) < 1e9:
            raise ValueError(f"{where} must be a number, not {value!r:.40}")

    def set(self, key: str, value: Any, cancel: threading.Event) -> dict[str, Any]:
        """Move or tune the device, and return where it is."""
        if key == "home" and not value:
            return self.position
        reached = _BY_HAND[self.config.kind][key][1](self.device, value, cancel)
        if key in _RESTORED:
            self._by_hand[key] = value
            self.position = {key: reached}
        else:
            self._by_hand.clear()
            self.read_back(cancel)
        return self.position

    def read_back(self, cancel: threading.Event) -> None:
        match self.config.kind:
            case Kind.ROTATOR:
                self.position = {"angle_deg": cast(Rotator, self.device).angle_deg(cancel)}
            case Kind.FILTER:
                self.position = {"wavelength_nm": cast(Filter, self.device).wavelength_nm(cancel)}
            case Kind.SHUTTER:
                self.position = {"beam": cast(Shutter, self.device).passes_beam(cancel)}
            case Kind.CAMERA:
                self.position = {"exposure_s": cast(Camera, self.device).exposure_s}

    def attend(self, cancel: threading.Event) -> None:
        """While it is idle: see that it is still there, and as it was left."""
        if isinstance(self.device, Pingable):
            self.device.ping(cancel)
        self.read_back(cancel)

    def forget_position(self) -> None:
        """Somebody else is about to move it."""
        if self.config.kind in (Kind.ROTATOR, Kind.FILTER, Kind.SHUTTER):
            self.position = {}
            self._by_hand.clear()

    def status(self) -> DeviceStatus:
        return DeviceStatus(
            kind=self.config.kind,
            driver=self.config.driver_name,
            healthy=self.error is None,
            error=self.error,
            reconnections=self.reconnections,
            identity=asdict(self.identity) if self.identity else {},
            position={} if self.error else self.position,
        )
