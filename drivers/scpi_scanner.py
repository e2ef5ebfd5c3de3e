"""Galvos on a two-channel Keysight 33500 or 33600 generator, whose Sync output is the gate.

The generator cannot ramp to or from a running waveform. Its amplitude and offset are therefore
faded in small steps, and the outputs are switched only while they are at zero.
"""

import math
import re
import time
from contextlib import suppress
from dataclasses import replace
from threading import Event

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.galvo import HEADROOM, GalvoSettings, scan_volts
from stokesd.drivers.kinds import DeviceError, DeviceFault, Identity, Kind, Scan, Unsupported, pause
from stokesd.drivers.scpi import Scpi
from stokesd.drivers.visa import VisaSettings

FADE_STEP_V = 0.02
_TWO_CHANNELS = r"33(522A|5(10|12|20|22)B|6(12|22)A)"
_CHANNELS = (1, 2)
_LEAST_VPP = 0.002
_FULL_SCALE = 32767
_FEWEST_POINTS, _MOST_POINTS = 32, 1_000_000
_SLOWEST_BYTES_PER_S = 1e5
_SYNC_MARGIN_S = 0.005
_RESET_S = 3.0
_SIMULATED_SLEW = 1e6
"""20 V in 20 µs: no galvo follows that."""


class ScpiScannerSettings(GalvoSettings, VisaSettings):
    pass


class ScpiScanner:
    kind = Kind.SCANNER
    Settings = ScpiScannerSettings

    def __init__(self, name: str, settings: ScpiScannerSettings) -> None:
        self.name = name
        self._settings = settings
        self._scpi = Scpi(name, settings)
        self._live = False
        """Whether its outputs may be on."""
        self._timeline: tuple[float, float] | None = None
        """When point 0 was played at the earliest, and the rate."""

    def open(self, cancel: Event) -> Identity:
        self.close()
        identity = self._scpi.open(cancel)
        try:
            if not re.fullmatch(_TWO_CHANNELS, identity.model):
                problem = (
                    f"is a {identity.vendor} {identity.model}, which this driver does not know"
                )
                raise Unsupported(self.name, problem, "It needs a two-channel 33500 or 33600")
            if self._settings.max_slew_v_per_s >= _SIMULATED_SLEW and not identity.simulated:
                problem = "is real, and max_slew_v_per_s is the simulator's, which protects nothing"
                remedy = "Set it, max_volts and volts_per_mm from the galvos' data sheet"
                raise Unsupported(self.name, problem, remedy)
            self._live = True
            self.park()
            # An inverted output, or one that tracks the other, would send the beam elsewhere.
            self._scpi.send("*RST;:OUTP:SYNC 0", cancel, extra_s=_RESET_S)
        except BaseException:
            self._scpi.close()
            raise
        return replace(identity, limits=self._settings.limits)

    def close(self) -> None:
        with suppress(DeviceError):
            self.park()
        self._live = False
        self._scpi.close()

    def ping(self, cancel: Event) -> None:
        """After a reset Sync is on, and would gate a detector."""
        if self._scpi.number(":OUTP:SYNC?", cancel):
            raise DeviceFault(self.name, "was reset or set by hand", "Open it again")

    def ensure_playable(self, scan: Scan) -> None:
        self._waves(scan)

    def play(self, scan: Scan, cancel: Event) -> None:
        waves = self._waves(scan)
        levels = np.array([[np.ptp(wave), (wave.max() + wave.min()) / 2] for wave in waves])
        self.park()
        for channel, wave, (vpp, offset_v) in zip(_CHANNELS, waves, levels, strict=True):
            self._load(channel, (wave - offset_v) / (vpp / 2 or 1), scan.rate_hz, cancel)
            # Changing range would interrupt the output, so the full level's range is held.
            self._send(channel, f"VOLT:RANG:AUTO ON;{_level(channel, vpp, offset_v)}", cancel)
            self._send(channel, f"VOLT:RANG:AUTO OFF;{_level(channel, 0, 0)}", cancel)
        sync = f"SOUR CH1;:OUTP1:SYNC:MODE MARK;:OUTP1:SYNC:POL NORM;:SOUR1:MARK:POIN {scan.gated}"
        self._scpi.send(f":OUTP:SYNC:{sync}", cancel)
        self._live = True
        try:
            self._scpi.send(":OUTP1 1;:OUTP2 1", cancel)
            self._fade(0 * levels, levels, cancel)
            self._trigger(scan, cancel)
        except BaseException:
            with suppress(DeviceError):
                self.park()
            raise

    def points_played(self, cancel: Event) -> int:
        state = self._scpi.numbers(":OUTP1?;:OUTP2?;:SOUR1:BURS:STAT?", 3, cancel)
        if self._timeline is None or not all(state):
            raise DeviceFault(self.name, "is not scanning", "Check its outputs for an overload")
        began, rate_hz = self._timeline
        return math.ceil((time.perf_counter() - began) * rate_hz)

    def park(self) -> None:
        """Fades from the levels that the generator reports, whoever left them there."""
        if not self._live:
            return
        self._timeline, never = None, Event()
        self._scpi.send(":OUTP:SYNC 0", never)
        levels = np.zeros((2, 2))
        for row, n in enumerate(_CHANNELS):
            self._send(n, "VOLT:UNIT VPP", never)
            query = f":OUTP{n}?;:SOUR{n}:VOLT?;:SOUR{n}:VOLT:OFFS?"
            on, *level = self._scpi.numbers(query, 3, never)
            if np.abs(level).max() > 20:
                raise self._scpi.link.bad_reply(str(level).encode())
            levels[row] = level if on else 0
        self._fade(levels, 0 * levels, never)
        self._scpi.send(":OUTP1 0;:OUTP2 0;:ABOR", never)
        self._live = False

    def _waves(self, scan: Scan) -> list[NDArray[np.float64]]:
        """Sync rises at the start of channel 1's waveform, so that is one period, gate first."""
        first = -scan.gated if scan.lead_in else scan.period - scan.gated
        fast, slow = np.roll(scan_volts(self.name, self._settings, scan), -first, axis=1).round(6)
        if np.ptp(fast.reshape(-1, scan.period), axis=0).max() > 1e-5:
            problem = "can gate only a scan whose fast axis is the same on every line"
            remedy = "Turn off bidirectional, and angle_deg in a raster; or use nidaqmx_scanner"
            raise Unsupported(self.name, problem, remedy)
        if len(slow) > _MOST_POINTS:
            problem = f"holds {_MOST_POINTS} points, and the scan has {len(slow)}"
            raise Unsupported(self.name, problem, "Take fewer lines")
        return [fast[: scan.period], slow]

    def _load(self, n: int, wave: NDArray[np.float64], rate_hz: float, cancel: Event) -> None:
        """With the output off. `wave` spans -1 to 1, or is 0."""
        codes = np.rint(wave * _FULL_SCALE).astype(">i2")
        self._scpi.send(f":OUTP{n}:LOAD INF;:FORM:BORD NORM;:SOUR{n}:BURS:STAT 0", cancel)
        self._send(n, "DATA:VOL:CLE", cancel)
        self._check_byte_order(n, cancel)
        extra_s = codes.nbytes / _SLOWEST_BYTES_PER_S
        self._scpi.send(f":SOUR{n}:DATA:ARB:DAC scan,", cancel, codes.tobytes(), extra_s)
        for command in (
            "FUNC:ARB scan",
            "FUNC ARB",
            "FUNC:ARB:FILT OFF",
            f"FUNC:ARB:SRAT {rate_hz}",
            "BURS:MODE TRIG",
            "BURS:NCYC INF",
            f"BURS:PHAS 0;:TRIG{n}:SOUR BUS",
            "BURS:STAT 1",
        ):
            self._send(n, command, cancel)
        if self._scpi.number(f":SOUR{n}:DATA:ATTR:POIN? scan", cancel) != len(codes):
            raise DeviceFault(self.name, "did not store the whole waveform")

    def _check_byte_order(self, n: int, cancel: Event) -> None:
        """A waveform with its bytes swapped would be noise at full scale."""
        self._scpi.send(f":SOUR{n}:DATA:ARB:DAC order,", cancel, b"\x40\x00" * _FEWEST_POINTS)
        mean = self._scpi.number(f":SOUR{n}:DATA:ATTR:AVER? order", cancel)
        if not math.isclose(mean, 0.5, rel_tol=0.01):
            raise DeviceFault(self.name, f"read a test waveform of 0.5 as {mean:g}")

    def _fade(self, start: NDArray[np.float64], end: NDArray[np.float64], cancel: Event) -> None:
        """Between two sets of amplitude and offset, a row for each channel."""
        steps = math.ceil((np.abs(end - start) @ [0.5, 1.0]).max() / FADE_STEP_V)
        for levels in np.linspace(start, end, steps + 1)[1:]:
            commands = (_level(n, *level) for n, level in zip(_CHANNELS, levels, strict=True))
            self._scpi.send(";".join(commands), cancel)
            pause(FADE_STEP_V / (HEADROOM * self._settings.max_slew_v_per_s), cancel)

    def _trigger(self, scan: Scan, cancel: Event) -> None:
        """A lead-in begins with a gate that is played with Sync still off."""
        ahead = -scan.gated if scan.lead_in else scan.period - scan.gated
        began = time.perf_counter() - ahead / scan.rate_hz
        self._scpi.send("*TRG" if scan.lead_in else ":OUTP:SYNC 1;*TRG", cancel)
        self._timeline = (began, scan.rate_hz)
        if scan.lead_in:
            pause(scan.gated / scan.rate_hz + _SYNC_MARGIN_S, cancel)
            self._scpi.send(":OUTP:SYNC 1", cancel)

    def _send(self, channel: int, command: str, cancel: Event) -> None:
        self._scpi.send(f":SOUR{channel}:{command}", cancel)


def _level(channel: int, vpp: float, offset_v: float) -> str:
    return f":SOUR{channel}:VOLT {max(vpp, _LEAST_VPP):.6f};:SOUR{channel}:VOLT:OFFS {offset_v:.6f}"
