"""The in-process digitizer and camera."""

import time
from collections.abc import Mapping
from threading import Event
from typing import Any

from stokesd.drivers.kinds import (
    DeviceFault,
    DeviceTimeout,
    FrameFormat,
    Kind,
    RawFrame,
    ensure_can_expose,
    pause,
)
from stokesd.sim.devices.base import SimulatedDevice
from stokesd.sim.sensor import EXPOSURE_LIMITS_S, Sensor
from stokesd.sim.table import Table


class SimulatedDigitizer(SimulatedDevice):
    """Runs free at the bench's rate. A reader that falls behind gets old frames, then gaps."""

    kind = Kind.DIGITIZER
    dead_time = False

    def __init__(self, name: str, table: Table, timeout_s: float) -> None:
        super().__init__(name, table, timeout_s)
        self._sensor = Sensor(name, table)
        self._expected: int | None = None

    @property
    def format(self) -> FrameFormat:
        return self.table.bench.format

    @property
    def frame_rate_hz(self) -> float:
        return self._sensor.rate_hz

    def start(self) -> None:
        self._begin()

    def start_gated(self) -> None:
        self._begin(gated=True)

    def read(self, cancel: Event) -> RawFrame:
        self._request(cancel)
        if self._expected is None:
            raise DeviceFault(self.name, "is not acquiring", "Start it first")
        allowed_s = self.timeout_s + 5 / self.frame_rate_hz
        deadline = time.monotonic() + allowed_s
        while (exposure := self._sensor.fetch()) is None:
            if (left_s := deadline - time.monotonic()) <= 0:
                problem = f"delivered no frame within {allowed_s:.3g} s"
                raise DeviceTimeout(self.name, problem, "Check its trigger")
            pause(min(self._sensor.wait_s(), left_s), cancel)
        lost, self._expected = exposure.number - self._expected, exposure.number + 1
        return RawFrame(exposure.data, exposure.time_ns, lost, self._meta())

    def stop(self) -> None:
        self._sensor.stop()
        self._expected = None

    def close(self) -> None:
        self.stop()
        super().close()

    def _begin(self, *, gated: bool = False, single: bool = False) -> None:
        self._ensure_connected()
        self._sensor.start(gated=gated, single=single)
        self._expected = 0

    def _lose_power(self) -> None:
        self._sensor.stop()

    def _meta(self) -> Mapping[str, Any]:
        return {}


class SimulatedCamera(SimulatedDigitizer):
    kind = Kind.CAMERA
    exposure_limits_s = EXPOSURE_LIMITS_S

    @property
    def exposure_s(self) -> float:
        return self._sensor.exposure_s

    def set_exposure(self, exposure_s: float) -> float:
        self._ensure_connected()
        ensure_can_expose(self, exposure_s, in_series=self._expected is not None)
        self._sensor.exposure_s = round(exposure_s, 6)
        return self.exposure_s

    def snap(self, cancel: Event) -> RawFrame:
        self._begin(single=True)
        try:
            return self.read(cancel)
        finally:
            self.stop()

    def _limits(self) -> Mapping[str, Any]:
        return {"exposure_s": list(self.exposure_limits_s)}

    def _meta(self) -> Mapping[str, Any]:
        return {"exposure_s": self.exposure_s}
