"""An NI board named Dev1, behind the part of `nidaqmx.Task` that scanners and shutters use.

ao0 and ao1 drive the table's galvos, a counter is their gate, and any digital line opens its
shutter when high.
"""

import math
import time
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import Scan
from stokesd.sim.faults import Fault
from stokesd.sim.galvos import Galvos, Motion
from stokesd.sim.table import Table

_TIMEBASE_HZ = 100e6
_ERRORS = {
    -200220: "Device identifier is invalid.",
    -200170: "Physical channel specified does not exist on this device.",
    -200462: "Generation cannot be started because the output buffer is empty.",
    -200479: "Specified operation cannot be performed while the task is running.",
    -200560: "Wait Until Done did not indicate that the task was done within the timeout.",
    -200561: "Attempted to write analog data that is too large or too small.",
    -200621: "Onboard device memory underflow.",
    -50103: "The specified resource is reserved.",
    -88709: "The specified operation cannot be performed because the device was removed.",
}


class DaqBoard:
    """`Task` and `Device` stand in for those of `nidaqmx`, whose `DaqError` they raise.

    A stall stops the sample clock, an overflow is an underflow of the output, and a disconnect
    takes the board away.
    """

    def __init__(self, name: str, table: Table, error: type[Exception]) -> None:
        self.name, self.table, self._error = name, table, error
        self.galvos = Galvos.on(table)
        self.running: list[_Task] = []
        self.open_tasks = 0
        self.measures_outputs = True
        self.line_high = False
        self._back_at = 0.0

    def Task(self) -> "_Task":
        return _Task(self)

    def Device(self, name: str) -> SimpleNamespace:
        self.check(f"{name}/")
        return SimpleNamespace(product_type="PCIe-6363", serial_num=0, is_simulated=True)

    def error(self, code: int) -> Exception:
        return self._error(_ERRORS[code], code)

    def check(self, channel: str = "Dev1/") -> None:
        if gone := self.table.faults.take(self.name, Fault.DISCONNECT):
            self._back_at = time.monotonic() + gone.duration_s
            self.galvos.halt()
            raise self.error(-88709)
        if time.monotonic() < self._back_at or not channel.lstrip("/").startswith("Dev1/"):
            raise self.error(-200220)


class _Task:
    def __init__(self, board: DaqBoard) -> None:
        self._board = board
        board.open_tasks += 1
        self.ao_channels = self.ai_channels = self.co_channels = self.do_channels = self
        self.timing = self.out_stream = self
        self.channels: list[str] = []
        self.ticks = (0, 0, 0)
        self.samp_clk_rate = 0.0
        self._limits = (0.0, 0.0)
        self._endless = False
        self._volts: NDArray[np.float64] | None = None
        self._motion: Motion | None = None
        self._underflow = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_ao_voltage_chan(self, physical_channel: str, *, min_val: float, max_val: float) -> None:
        self._add(physical_channel, physical_channel.endswith(("/ao0", "/ao1")))
        self._limits = (min_val, max_val)

    def add_ai_voltage_chan(self, physical_channel: str, *, min_val: float, max_val: float) -> None:
        inner = physical_channel.endswith(("/_ao0_vs_aognd", "/_ao1_vs_aognd"))
        self._add(physical_channel, inner and self._board.measures_outputs)

    def add_do_chan(self, lines: str) -> None:
        self._add(lines, "/line" in lines)

    def add_co_pulse_chan_ticks(
        self,
        counter: str,
        source_terminal: str,
        *,
        initial_delay: int,
        low_ticks: int,
        high_ticks: int,
    ) -> None:
        self._add(counter, "/ctr" in counter and source_terminal == "/Dev1/ao/SampleClock")
        self.ticks = (initial_delay, low_ticks, high_ticks)

    def cfg_implicit_timing(self, *, sample_mode: Any) -> None:
        self._endless = sample_mode.name == "CONTINUOUS"

    def cfg_samp_clk_timing(
        self, rate: float, *, source: str, sample_mode: Any, samps_per_chan: int
    ) -> None:
        self.cfg_implicit_timing(sample_mode=sample_mode)
        self.samp_clk_rate = rate if source else _TIMEBASE_HZ / round(_TIMEBASE_HZ / rate)

    def write(self, data: Any, auto_start: bool = False) -> None:
        board = self._board
        board.check()
        if "/line" in self.channels[0]:
            board.line_high = data
            board.table.shutter.move(float(data))
        elif self in board.running:
            raise board.error(-200479)
        elif not self._limits[0] <= data.min() <= data.max() <= self._limits[1]:
            raise board.error(-200561)
        else:
            self._volts = data[np.argsort(self.channels)]

    def read(self) -> Any:
        self._board.check()
        if "/line" in self.channels[0]:
            return self._board.line_high
        return [self._board.galvos.command_mm[int("_ao1" in name)] for name in self.channels]

    def control(self, action: Any) -> None:
        if any(set(task.channels) & set(self.channels) for task in self._board.running):
            raise self._board.error(-50103)

    def start(self) -> None:
        board = self._board
        board.check()
        self.control(None)
        if "/ao" in self.channels[0]:
            if self._volts is None:
                raise board.error(-200462)
            self._play(self._volts)
        board.running.append(self)

    def wait_until_done(self, timeout: float) -> None:
        self._board.check()
        if self._endless:
            raise self._board.error(-200560)

    def is_task_done(self) -> bool:
        board = self._board
        board.check()
        stall, underflow = (board.table.faults.take(board.name, f) for f in _OUTPUT_FAULTS)
        if stall or underflow:
            board.galvos.halt()
        if underflow or self._underflow:
            self._underflow = True
            raise board.error(-200621)
        return not self._endless

    @property
    def total_samp_per_chan_generated(self) -> int:
        self._board.check()
        if self._motion:
            return self._motion.points_at(self._board.table.now_s()) + 1
        return 0 if self._volts is None else self._volts.shape[1]

    def stop(self) -> None:
        if self in self._board.running:
            self._board.running.remove(self)
            if self._motion:
                self._board.galvos.halt()

    def close(self) -> None:
        self.stop()
        self._board.open_tasks -= 1

    def _add(self, channel: str, exists: bool) -> None:
        self._board.check(channel)
        if not exists:
            raise self._board.error(-200170)
        self.channels.append(channel)

    def _play(self, volts: NDArray[np.float64]) -> None:
        """The gate counts only if its counter was waiting when the output started."""
        galvos = self._board.galvos
        if not self._endless:
            galvos.follow(volts, self.samp_clk_rate)
            return
        delay, low, high = next((t.ticks for t in self._board.running if any(t.ticks)), (0, 1, 1))
        scan = Scan(volts, self.samp_clk_rate, low + high, high)
        galvos.loop(scan, gate_from_s=0.0 if delay == low else math.inf)
        self._motion = galvos.motion


_OUTPUT_FAULTS = (Fault.STALL, Fault.OVERFLOW)
