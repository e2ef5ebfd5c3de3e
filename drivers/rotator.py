"""What all rotators share: zero offset, direction, homing, and checking where a move ended."""

import logging
import math
from abc import ABC, abstractmethod
from contextlib import suppress
from threading import Event
from typing import Literal

from pydantic import Field

from stokesd.drivers.kinds import DeviceError, DeviceFault, Identity, Kind, Unsupported
from stokesd.drivers.visa import VisaSettings

CHECK_STAGE = "Check that it turns freely, then home it"
_ATTEMPTS = 2
_log = logging.getLogger(__name__)


class RotatorSettings(VisaSettings):
    zero_deg: float = Field(0.0, ge=-360, le=360)
    """What the stage reads when the optic's axis is horizontal."""
    direction: Literal[1, -1] = 1
    """-1 if the optic's angle falls as the stage's reading rises."""
    tolerance_deg: float = Field(0.1, gt=0, le=10)
    """A move that ends further than this from its target is a fault."""
    home_timeout_s: float = Field(60.0, gt=0)


def turn_deg(from_deg: float, to_deg: float) -> float:
    """The shortest signed turn between two angles."""
    return math.remainder(to_deg - from_deg, 360.0)


def ramped_time_s(distance_deg: float, speed_deg_s: float, acceleration_deg_s2: float) -> float:
    """The duration of a move that speeds up, cruises if there is room, and slows down."""
    if distance_deg < speed_deg_s**2 / acceleration_deg_s2:
        return 2 * math.sqrt(distance_deg / acceleration_deg_s2)
    return distance_deg / speed_deg_s + speed_deg_s / acceleration_deg_s2


class RotationStage(ABC):
    """Subclasses work in the stage's own degrees, in which home is zero."""

    kind = Kind.ROTATOR

    def __init__(self, name: str, settings: RotatorSettings) -> None:
        self.name = name
        self._mounting = settings
        self._homed = False
        self._asked_deg: float | None = None

    @abstractmethod
    def _connect(self, cancel: Event) -> Identity:
        """Connect and check the model."""

    @abstractmethod
    def _seek_home(self, cancel: Event) -> None:
        """Apply every setting, since a reset may have wiped them, and find home."""

    @abstractmethod
    def _read(self, cancel: Event) -> float | None:
        """The stage's angle, or None if it has lost its home."""

    @abstractmethod
    def _drive(self, stage_deg: float, expected_s: float, cancel: Event) -> None:
        """Returns once the stage is at rest."""

    @abstractmethod
    def _halt(self) -> None:
        """Tell the stage to stop, without waiting."""

    @abstractmethod
    def _travel_s(self, distance_deg: float) -> float: ...

    @abstractmethod
    def close(self) -> None: ...

    def _within_travel(self, stage_deg: float) -> float:
        """Less than a turn from home, so that neither a cable nor the counter winds up."""
        return math.fmod(stage_deg, 360.0)

    def open(self, cancel: Event) -> Identity:
        """After a reconnection, it also returns to the angle that was last asked for."""
        asked_deg = self._asked_deg
        try:
            identity = self._connect(cancel)
            self.home(cancel)
            if asked_deg is not None:
                self.move_to(asked_deg, cancel)
        except BaseException:
            self._asked_deg = asked_deg
            self.close()
            raise
        return identity

    def home(self, cancel: Event) -> None:
        _log.info("%s: homing, for up to %g s", self.name, self._mounting.home_timeout_s)
        self._homed = False
        try:
            self._seek_home(cancel)
        except BaseException:
            self._try_to_halt()
            raise
        self._homed, self._asked_deg = True, None
        self._trusted_deg(cancel)

    def move_to(self, angle_deg: float, cancel: Event) -> float:
        if not math.isfinite(angle_deg):
            raise Unsupported(self.name, f"cannot turn to {angle_deg} degrees")
        target_deg = self._to_stage(angle_deg)
        stage_deg = self._trusted_deg(cancel)
        for _ in range(_ATTEMPTS):
            try:
                self._drive(target_deg, self._travel_s(abs(target_deg - stage_deg)), cancel)
            except BaseException as error:
                self._homed &= not isinstance(error, DeviceFault)
                self._try_to_halt()
                raise
            stage_deg = self._trusted_deg(cancel)
            if self._is_near(stage_deg, target_deg):
                self._asked_deg = angle_deg
                return self._to_optic(stage_deg)
        self._homed = False
        problem = f"stopped {turn_deg(target_deg, stage_deg):+.3f} degrees off its target"
        raise DeviceFault(self.name, problem, CHECK_STAGE)

    def angle_deg(self, cancel: Event) -> float:
        return self._to_optic(self._trusted_deg(cancel))

    def move_time_s(self, from_deg: float, to_deg: float) -> float:
        return self._travel_s(abs(self._to_stage(to_deg) - self._to_stage(from_deg)))

    def _is_near(self, stage_deg: float, target_deg: float) -> bool:
        return abs(turn_deg(target_deg, stage_deg)) <= self._mounting.tolerance_deg

    def _trusted_deg(self, cancel: Event) -> float:
        stage_deg = self._read(cancel)
        if stage_deg is None or not self._homed:
            self._homed = False
            remedy = "It lost power, stalled or was interrupted while homing: home it again"
            raise DeviceFault(self.name, "has lost its home", remedy)
        return stage_deg

    def _try_to_halt(self) -> None:
        with suppress(DeviceError):
            self._halt()

    def _to_stage(self, angle_deg: float) -> float:
        return self._within_travel(self._mounting.zero_deg + self._mounting.direction * angle_deg)

    def _to_optic(self, stage_deg: float) -> float:
        """In the turn that was asked for: a move to 0 reads -0.01, and not 359.99."""
        angle_deg = self._mounting.direction * (stage_deg - self._mounting.zero_deg)
        near_deg = self._asked_deg or 0.0
        return near_deg + turn_deg(near_deg, angle_deg)
