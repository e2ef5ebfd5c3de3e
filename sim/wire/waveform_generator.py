"""A Keysight 33522B whose outputs drive the table's galvos, and whose Sync output is their gate."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import Scan
from stokesd.sim.faults import Fault
from stokesd.sim.galvos import Galvos
from stokesd.sim.wire.scpi import Handler, Refusal, ScpiDevice, choice, number, switch

_FULL_SCALE = 32767
_LEVELS = ("[SOURce#:]VOLTage", "[SOURce#:]VOLTage:OFFSet", "OUTPut#", "OUTPut#:LOAD")
_ARB = "[SOURce#:]FUNCtion:ARBitrary"


def _or_infinite(low: float, high: float) -> Any:
    return lambda text: 9.9e37 if text.upper().startswith(b"INF") else number(low, high)(text)


class WaveformGenerator(ScpiDevice):
    """Of the built-in shapes it stores the settings; only arbitrary waveforms move the galvos."""

    driver = "scpi_scanner"
    identity = "Agilent Technologies,33522B,SIM00004,5.02-3.15-2.00-58-00"
    settings: ClassVar[dict[str, Any]] = {
        "[SOURce#:]VOLTage": (0.1, number(0.001, 20)),
        "[SOURce#:]VOLTage:OFFSet": (0.0, number(-10, 10)),
        "[SOURce#:]VOLTage:UNIT": ("VPP", choice("VPP")),
        "[SOURce#:]VOLTage:RANGe:AUTO": (1, switch),
        "[SOURce#:]FREQuency": (1e3, number(1e-6, 30e6)),
        "[SOURce#:]FUNCtion": (
            "SIN",
            choice("SINusoid", "SQUare", "TRIangle", "RAMP", "ARB", "DC"),
        ),
        _ARB: ("", lambda text: text.decode("latin-1").strip('"').upper()),
        f"{_ARB}:FILTer": ("STEP", choice("NORMal", "STEP", "OFF")),
        f"{_ARB}:SRATe": (40e3, number(1e-6, 250e6)),
        "[SOURce#:]BURSt:MODE": ("TRIG", choice("TRIGgered", "GATed")),
        "[SOURce#:]BURSt:NCYCles": (1.0, _or_infinite(1, 1e8)),
        "[SOURce#:]BURSt:PHASe": (0.0, number(0, 0)),
        "[SOURce#:]BURSt:STATe": (0, switch),
        "[SOURce#:]MARKer:POINt": (4.0, number(4, 1e6)),
        "FORMat:BORDer": ("NORM", choice("NORMal", "SWAPped")),
        "OUTPut#": (0, switch),
        "OUTPut#:LOAD": (50.0, _or_infinite(1, 1e4)),
        "OUTPut#:POLarity": ("NORM", choice("NORMal", "INVerted")),
        "OUTPut:SYNC": (1, switch),
        "OUTPut:SYNC:SOURce": ("CH1", choice("CH1")),
        "OUTPut#:SYNC:MODE": ("NORM", choice("NORMal", "MARKer")),
        "OUTPut#:SYNC:POLarity": ("NORM", choice("NORMal")),
        "TRIGger#:SOURce": ("IMM", choice("IMMediate", "EXTernal", "BUS")),
    }

    def power_on(self) -> None:
        super().power_on()
        self._memory: dict[tuple[int, str], NDArray[np.float64]] = {}
        self._galvos = Galvos.on(self.table)
        self._galvos.release()

    def driver_settings(self) -> dict[str, Any]:
        return {"volts_per_mm": [1.0, 1.0], "max_volts": 10.0, "max_slew_v_per_s": 1e6}

    def commands(self) -> dict[str, Handler]:
        return {
            "*TRG": lambda *_: self._trigger(),
            "ABORt": lambda *_: self._abort(),
            "[SOURce#:]BURSt:STATe?": lambda n, _: self._burst_state(n),
            "[SOURce#:]DATA:VOLatile:CLEar": lambda n, _: self._clear(n),
            "[SOURce#:]DATA:ARBitrary": lambda n, text: self._store(n, text, 1),
            "[SOURce#:]DATA:ARBitrary:DAC": lambda n, text: self._store(n, text, _FULL_SCALE),
            "[SOURce#:]DATA:ATTRibute:POINts?": lambda n, arb: f"{len(self._stored(n, arb)):+d}",
            "[SOURce#:]DATA:ATTRibute:AVERage?": lambda n, arb: f"{self._stored(n, arb).mean():+E}",
        }

    def changed(self, header: str) -> None:
        motion = self._galvos.motion
        if header == "OUTPut:SYNC" and motion and self.get(header):
            motion.gate_from_s = min(motion.gate_from_s, self.table.now_s())
        elif header in _LEVELS and motion:
            self._galvos.reshape(self._path_mm())
        elif header in _LEVELS:
            self._abort()

    def _burst_state(self, n: int) -> str:
        """A stall is an overload, which switches the outputs off."""
        if self._galvos.motion and self.strikes(Fault.STALL):
            self.put("OUTPut#", 0, 1)
            self.put("OUTPut#", 0, 2)
            self._galvos.release()
        return str(self.get("[SOURce#:]BURSt:STATe", n))

    def _clear(self, n: int) -> None:
        self._memory = {key: wave for key, wave in self._memory.items() if key[0] != n}

    def _store(self, n: int, arguments: bytes, full_scale: int) -> None:
        name, _, data = arguments.partition(b",")
        try:
            if data.startswith(b"#"):
                order = ">i2" if self.get("FORMat:BORDer") == "NORM" else "<i2"
                wave = np.frombuffer(data[2 + int(data[1:2]) :], order) / full_scale
            else:
                wave = np.array([float(value) for value in data.split(b",")]) / full_scale
        except ValueError:
            raise Refusal(-161, "Invalid block data") from None
        key = (n, name.decode("latin-1").strip().upper())
        if key in self._memory:
            raise Refusal(786, "Specified arb waveform already exists")
        if not (8 <= len(wave) <= 1e6 and np.abs(wave).max() <= 1):
            raise Refusal(-222, "Data out of range")
        self._memory[key] = wave

    def _wave(self, n: int) -> NDArray[np.float64]:
        playing = self.get("[SOURce#:]FUNCtion", n) == "ARB"
        return self._memory.get((n, self.get(_ARB, n)), np.zeros(1)) if playing else np.zeros(1)

    def _stored(self, n: int, name: bytes) -> NDArray[np.float64]:
        if (wave := self._memory.get((n, name.decode("latin-1").upper()))) is None:
            raise Refusal(785, "Specified arb waveform does not exist")
        return wave

    def _volts(self, n: int, wave: NDArray[np.float64]) -> NDArray[np.float64]:
        """A galvo's input is no load at all, so it gets twice what was meant for 50 ohms."""
        vpp, offset_v, on, load = (self.get(header, n) for header in _LEVELS)
        sign = -1 if self.get("OUTPut#:POLarity", n) == "INV" else 1
        volts: NDArray[np.float64] = on * (1 + 50 / load) * (offset_v + sign * vpp / 2 * wave)
        return volts

    def _flyback(self) -> int:
        return max(len(self._wave(1)) - int(self.get("[SOURce#:]MARKer:POINt")), 0)

    def _path_mm(self) -> NDArray[np.float64]:
        """Both outputs, turned round so that the gate ends each period, as `Galvos` has it."""
        length = max(len(self._wave(n)) for n in (1, 2))
        path = [np.resize(self._volts(n, self._wave(n)), length) for n in (1, 2)]
        return np.roll(path, self._flyback(), axis=1)

    def _abort(self) -> None:
        """Waiting for a trigger, each output holds its waveform's first point."""
        self._galvos.jump(np.concatenate([self._volts(n, self._wave(n)[:1]) for n in (1, 2)]))

    def _trigger(self) -> None:
        headers = ("[SOURce#:]BURSt:STATe", "TRIGger#:SOURce")
        if any([self.get(header, n) for header in headers] != [1, "BUS"] for n in (1, 2)):
            raise Refusal(-211, "Trigger ignored")
        period, flyback = len(self._wave(1)), self._flyback()
        scan = Scan(self._path_mm(), self.get(f"{_ARB}:SRATe"), period, period - flyback)
        gating = self.get("OUTPut:SYNC") and self.get("OUTPut#:SYNC:MODE") == "MARK"
        self._galvos.loop(scan, flyback, 0.0 if gating else math.inf)
