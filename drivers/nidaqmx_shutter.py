"""A shutter on a digital output of a National Instruments board."""

import time
from contextlib import suppress
from threading import Event
from typing import Any, Literal

from pydantic import Field

from stokesd.drivers.daqmx import CHANNEL, Daqmx
from stokesd.drivers.kinds import (
    DeviceError,
    DeviceFault,
    Identity,
    Interrupted,
    Kind,
    Settings,
    pause,
)


class NidaqmxShutterSettings(Settings):
    line: str = Field(pattern=CHANNEL, description="Such as Dev1/port0/line0")
    passes_when: Literal["high", "low"] = Field(description="The level that opens the shutter")
    travel_s: float = Field(0.05, gt=0, le=2, description="How long the blade takes")


class NidaqmxShutter:
    """It knows the line's level, not where the blade is."""

    kind = Kind.SHUTTER
    Settings = NidaqmxShutterSettings

    def __init__(self, name: str, settings: NidaqmxShutterSettings) -> None:
        self.name = name
        self.address = settings.line
        self._settings = settings
        self._daq = Daqmx(name, settings.line)
        self._task: Any = None
        self._blocked = False

    def open(self, cancel: Event) -> Identity:
        self.close()
        try:
            identity = self._daq.open()
            with self._daq.calls() as nidaqmx:
                self._task = nidaqmx.Task()
                self._task.do_channels.add_do_chan(self._settings.line)
            self.block_beam()
        except BaseException:
            self.close()
            raise
        return identity

    def close(self) -> None:
        if self._task is not None:
            with suppress(DeviceError):
                self.block_beam()
            with suppress(DeviceError), self._daq.calls():
                self._task.close()
        self._task, self._blocked = None, False
        self._daq.close()

    def pass_beam(self, cancel: Event) -> None:
        if cancel.is_set():
            raise Interrupted
        self._blocked = False
        try:
            self._drive(passing=True)
            pause(self._settings.travel_s, cancel)
        except Interrupted:
            self.block_beam()
            raise

    def block_beam(self) -> None:
        self._drive(passing=False)
        if not self._blocked:
            time.sleep(self._settings.travel_s)
        self._blocked = True

    def passes_beam(self, cancel: Event) -> bool:
        with self._daq.calls():
            return bool(self._task.read()) == (self._settings.passes_when == "high")

    def _drive(self, *, passing: bool) -> None:
        with self._daq.calls():
            self._task.write(passing == (self._settings.passes_when == "high"))
        if self.passes_beam(Event()) != passing:
            raise DeviceFault(self.name, f"{self._settings.line} did not take its new level")
