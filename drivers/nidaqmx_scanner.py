"""Galvos on two analog outputs of a National Instruments board, with a counter as the gate."""

import math
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from threading import Event
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stokesd.drivers.daqmx import CHANNEL, Daqmx
from stokesd.drivers.galvo import GalvoSettings, ramp_volts, scan_volts
from stokesd.drivers.kinds import (
    DeviceError,
    DeviceFault,
    Identity,
    Interrupted,
    Kind,
    Scan,
    Unsupported,
)

Channel = Annotated[str, Field(pattern=CHANNEL)]

_RAMP_RATE_HZ = 50e3
_RAMP_TIMEOUT_S = 2.0
_RATE_TOLERANCE = 0.01
_STILL_S = 0.04
_REST = np.zeros(2)


class NidaqmxScannerSettings(GalvoSettings):
    outputs: tuple[Channel, Channel] = Field(description="Fast and slow axis, such as Dev1/ao0")
    gate_counter: Channel = Field(description="Such as Dev1/ctr0")
    clock: Channel | None = Field(None, description="The A-line trigger, such as /Dev1/PFI0")
    read_back: bool = Field(
        True, description="Measure the outputs before a ramp; false assumes 0 V on first opening"
    )


class NidaqmxScanner:
    kind = Kind.SCANNER
    Settings = NidaqmxScannerSettings

    def __init__(self, name: str, settings: NidaqmxScannerSettings) -> None:
        self.name = name
        self.address = settings.outputs[0]
        self._settings = settings
        self._daq = Daqmx(name, settings.outputs[0])
        self._tasks = ExitStack()
        self._output: Any = None
        self._volts: NDArray[np.float64] = _REST[:, None]
        """The waveform that was last sent out."""
        self._held: NDArray[np.float64] | None = _REST
        """Where the outputs are; None while they run, or if they stopped at an unknown point."""
        self._progress = (0, 0.0)
        self._point_s = 0.0

    def open(self, cancel: Event) -> Identity:
        self.close()
        try:
            identity = self._daq.open()
            if self._settings.read_back:
                self._held = None
            self.park()
        except BaseException:
            self._daq.close()
            raise
        return replace(identity, limits=self._settings.limits)

    def close(self) -> None:
        with suppress(DeviceError):
            self.park()
        self._daq.close()

    def ensure_playable(self, scan: Scan) -> None:
        scan_volts(self.name, self._settings, scan)

    def play(self, scan: Scan, cancel: Event) -> None:
        volts = scan_volts(self.name, self._settings, scan)
        self._ramp_to(volts[:, 0], cancel)
        try:
            with self._daq.calls() as nidaqmx:
                endless = nidaqmx.constants.AcquisitionType.CONTINUOUS
                output = self._load(volts, scan.rate_hz, endless, self._settings.clock or "")
                gate = self._tasks.enter_context(nidaqmx.Task())
                flyback = scan.period - scan.gated
                gate.co_channels.add_co_pulse_chan_ticks(
                    self._settings.gate_counter,
                    f"/{self._daq.board}/ao/SampleClock",
                    initial_delay=flyback,
                    low_ticks=flyback,
                    high_ticks=scan.gated,
                )
                gate.timing.cfg_implicit_timing(sample_mode=endless)
                gate.start()
                self._start(output, volts)
            self._progress, self._point_s = (0, time.monotonic()), 1 / scan.rate_hz
            # With an external clock, a task that has started need not be moving.
            while not self.points_played(cancel):
                time.sleep(0.001)
        except BaseException:
            with suppress(DeviceError):
                self.park()
            raise

    def points_played(self, cancel: Event) -> int:
        if cancel.is_set():
            raise Interrupted
        with self._daq.calls():
            if self._output is None or self._output.is_task_done():
                raise DeviceFault(self.name, "is not scanning", "Start again")
            asked_at = time.monotonic()
            points = int(self._output.out_stream.total_samp_per_chan_generated)
        before, since = self._progress
        if points > before:
            self._progress = (points, time.monotonic())
        elif asked_at - since > _STILL_S + 2 * self._point_s:
            raise DeviceFault(self.name, "has stopped moving", "Check its sample clock")
        return points

    def park(self) -> None:
        self._ramp_to(_REST, Event())

    def _ramp_to(self, end: NDArray[np.float64], cancel: Event) -> None:
        self._halt()
        if cancel.is_set():
            raise Interrupted
        start = self._measure() if self._held is None else self._held
        if np.array_equal(start, end):
            self._held = end
            return
        volts = ramp_volts(self._settings, start, end, _RAMP_RATE_HZ)
        try:
            with self._daq.calls() as nidaqmx:
                once = nidaqmx.constants.AcquisitionType.FINITE
                self._start(self._load(volts, _RAMP_RATE_HZ, once, ""), volts)
                timeout_s = volts.shape[1] / _RAMP_RATE_HZ + _RAMP_TIMEOUT_S
                self._output.wait_until_done(timeout=timeout_s)
        finally:
            self._halt()
        self._held = end

    def _load(self, volts: NDArray[np.float64], rate_hz: float, mode: Any, clock: str) -> Any:
        """Both axes share a task, since some boards cannot time two."""
        with self._daq.calls() as nidaqmx:
            task = self._tasks.enter_context(nidaqmx.Task())
            limit = min(max(self._settings.max_volts, float(np.abs(volts).max())), 10.0)
            for output in self._settings.outputs:
                task.ao_channels.add_ao_voltage_chan(output, min_val=-limit, max_val=limit)
            task.timing.cfg_samp_clk_timing(
                rate_hz, source=clock, sample_mode=mode, samps_per_chan=volts.shape[1]
            )
            if not math.isclose(task.timing.samp_clk_rate, rate_hz, rel_tol=_RATE_TOLERANCE):
                problem = f"runs at {task.timing.samp_clk_rate:g} Hz when asked for {rate_hz:g}"
                raise Unsupported(self.name, problem, "Wire the A-line trigger to it, as `clock`")
            task.write(np.ascontiguousarray(volts.clip(-limit, limit)), auto_start=False)
            # A committed task keeps its count of points after it stops.
            task.control(nidaqmx.constants.TaskMode.TASK_COMMIT)
        return task

    def _start(self, task: Any, volts: NDArray[np.float64]) -> None:
        self._output, self._volts, self._held = task, volts, None
        task.start()

    def _halt(self) -> None:
        """The outputs keep their last voltage. Find out what that is, if the count tells."""
        output, self._output = self._output, None
        if output is not None:
            with suppress(DeviceError), self._daq.calls():
                output.stop()
        if output is not None and not self._settings.read_back:
            with suppress(DeviceError), self._daq.calls():
                points = int(output.out_stream.total_samp_per_chan_generated)
                self._held = self._volts[:, max(points - 1, 0) % self._volts.shape[1]]
        with suppress(DeviceError), self._daq.calls():
            self._tasks.close()

    def _measure(self) -> NDArray[np.float64]:
        """Through the board's internal channels, which need no wiring."""
        if not self._settings.read_back:
            remedy = "Bring them to 0 V with the galvos switched off, and restart the daemon"
            raise DeviceFault(self.name, "stopped at unknown voltages, so it will not move", remedy)
        try:
            with self._daq.calls() as nidaqmx, nidaqmx.Task() as task:
                for output in self._settings.outputs:
                    board, _, channel = output.rpartition("/")
                    inner = f"{board}/_{channel}_vs_aognd"
                    task.ai_channels.add_ai_voltage_chan(inner, min_val=-10.0, max_val=10.0)
                return np.array(task.read(), float)
        except DeviceFault as error:
            remedy = "If the board cannot measure its own outputs, set read_back = false"
            raise DeviceFault(self.name, error.problem, error.remedy or remedy) from error
