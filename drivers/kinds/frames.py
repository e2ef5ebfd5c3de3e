"""Devices that deliver frames."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from stokesd.drivers.kinds.device import Device
from stokesd.drivers.kinds.errors import DeviceFault, Unsupported


@dataclass(frozen=True)
class FrameFormat:
    """What every frame of a source looks like.

    Spectra are `(x, k)`, or `(channel, x, k)` from two channels; images are `(y, x)`.
    """

    shape: tuple[int, ...]
    dtype: str
    clip: tuple[float, float] | None = None
    """The lowest and highest value that the converter gives, where known."""
    acquisition: Mapping[str, Any] = field(default_factory=dict)
    """The settings that a calibration depends on, such as clock and input range."""


@dataclass(frozen=True)
class RawFrame:
    """One frame. Nobody writes to `data` afterwards, so that it can be sent without a copy."""

    data: NDArray[Any]
    time_ns: int
    """Unix time at which the frame's last sample was taken."""
    lost_before: int = 0
    """How many frames the device lost since the last one that it delivered."""
    meta: Mapping[str, Any] = field(default_factory=dict)


@runtime_checkable
class FrameSource(Device, Protocol):
    """A digitizer, a camera or a replayed file."""

    @property
    def format(self) -> FrameFormat:
        """Known once the device is open."""

    @property
    def frame_rate_hz(self) -> float | None:
        """Frames a second, as expected; None for a source that waits for its reader."""

    def start(self) -> None:
        """Begin a series. No frame of an earlier series is delivered after this."""

    def read(self, cancel: Event) -> RawFrame:
        """The next frame of the series."""

    def stop(self) -> None:
        """End the series. Never raises, and may be called twice."""


@runtime_checkable
class Camera(FrameSource, Protocol):
    """A line or area camera. A line camera's frame is consecutive lines."""

    @property
    def exposure_limits_s(self) -> tuple[float, float]: ...

    @property
    def exposure_s(self) -> float: ...

    def set_exposure(self, exposure_s: float) -> float:
        """Returns the exposure as read back."""

    def snap(self, cancel: Event) -> RawFrame:
        """Outside a series: one frame whose exposure began after this call did."""


def ensure_can_expose(camera: Camera, exposure_s: float, *, in_series: bool) -> None:
    """The checks of `set_exposure`. In a series, buffered frames would get the wrong exposure."""
    shortest, longest = camera.exposure_limits_s
    if not shortest <= exposure_s <= longest:
        problem = f"cannot expose for {exposure_s:g} s"
        raise Unsupported(camera.name, problem, f"Choose from {shortest:g} to {longest:g} s")
    if in_series:
        raise DeviceFault(camera.name, "cannot change its exposure in a series", "Stop it first")
