"""Keysight oscilloscopes in segmented mode, with the bench's detectors on channels 1 and 2.

The sweep trigger is on the external input and channel 4. Channel 3 has it AND the scanner's gate.
"""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stokesd.sim.sensor import Sensor
from stokesd.sim.wire.scpi import Answer, Handler, Refusal, ScpiDevice, choice, number, switch

_BENCH_RANGE_V = 0.8
"""What the bench's codes span."""
_TRIGGER_V = (0.0, 2.5)
_RATE_HZ = 500e6
_MID_SCALE = 0x8000
_LONGEST_SEGMENT = 1 << 16


class _Oscilloscope(ScpiDevice):
    driver = "scpi_digitizer"
    segments_at_once: ClassVar[bool] = True
    most_segments: ClassVar[int]
    rails: ClassVar[tuple[int, int]]
    hole: ClassVar[int]
    codes: ClassVar[dict[str, int]]
    """The preamble's numbers for formats and for plain samples."""
    settings: ClassVar[dict[str, Any]] = {
        "ACQuire:MODE": ("RTIM", choice("RTIMe", "SEGMented")),
        "ACQuire:SEGMented:COUNt": (2.0, number(1, 1e6)),
        "ACQuire:SEGMented:INDex": (1.0, number(1, 1e6)),
        "CHANnel#:DISPlay": (0, switch),
        "CHANnel#:RANGe": (_BENCH_RANGE_V, number(0.008, 40)),
        "CHANnel#:OFFSet": (0.0, number(-20, 20)),
        "TIMebase:REFerence": ("CENT", choice("CENTer")),
        "TIMebase:RANGe": (2e-6, number(1e-8, 1)),
        "TIMebase:POSition": (0.0, number(-1, 2)),
        "TRIGger:MODE": ("EDGE", choice("EDGE")),
        "TRIGger:EDGE:SLOPe": ("POS", choice("POSitive", "NEGative")),
        "TRIGger:EDGE:LEVel": (1.0, number(-8, 8)),
        "WAVeform:SOURce": ("CHAN1", choice("CHANnel#")),
        "WAVeform:FORMat": ("BYTE", choice("BYTE", "WORD", "ASCii")),
        "WAVeform:BYTeorder": ("MSBF", choice("MSBFirst", "LSBFirst")),
    }

    def power_on(self) -> None:
        super().power_on()
        self._sensor = Sensor(self.name, self.table)
        self._running = False
        self._events = {"armed": 0, "done": 0}
        self._memory: NDArray[Any] | None = None
        self._holed = False
        self._all_segments = 0

    def driver_settings(self) -> dict[str, Any]:
        *channels, a_lines, samples = self.table.bench.format.shape
        return {
            "channels": [1, 2] if channels else [1],
            "a_lines": a_lines,
            "samples": samples,
            "line_rate_hz": self._line_rate_hz,
            "gated_trigger_channel": 3,
        }

    def commands(self) -> dict[str, Handler]:
        commands: dict[str, Handler] = {
            "SINGle": lambda *_: self._arm(),
            "DIGitize": lambda *_: self._digitize(),
            "STOP": lambda *_: self._stop(),
            "AER?": lambda *_: self._event("armed"),
            "OPERegister:CONDition?": lambda *_: "+8" if self._capturing() else "+0",
            "WAVeform:PREamble?": lambda *_: self.preamble(),
            "WAVeform:DATA?": lambda *_: self._data(),
            "WAVeform:SEGMented:COUNt?": lambda *_: f"{self._captured_segments():+d}",
            "WAVeform:SEGMented:TTAG?": lambda *_: f"{self._index() / self._line_rate_hz:+.9E}",
        }
        if self.segments_at_once:
            commands["WAVeform:SEGMented:ALL"] = self._set_all_segments
        return commands

    def changed(self, header: str) -> None:
        if header == "ACQuire:SEGMented:COUNt":
            self.put(header, min(self.get(header), self.most_segments))

    def points(self) -> int:
        """How many samples of a segment it sends."""
        raise NotImplementedError

    def rate_hz(self) -> float:
        return _RATE_HZ

    def signed(self) -> bool:
        raise NotImplementedError

    def block_header(self, length: int) -> bytes:
        return b"#8%08d" % length

    def preamble(self) -> str:
        form = self.get("WAVeform:FORMat")
        levels = 256 if form == "BYTE" else 65536
        channel = self._channel()
        fields = (
            *(f"{value:+d}" for value in (self.codes[form], self.codes["plain"], self.points(), 1)),
            f"{1 / self.rate_hz():+.8E}",
            f"{self._delay_s():+.8E}",
            "+0",
            f"{self.get('CHANnel#:RANGe', channel) / levels:+.8E}",
            f"{self.get('CHANnel#:OFFSet', channel):+.8E}",
            f"{0 if self.signed() else levels // 2:+d}",
        )
        return ",".join(fields)

    @property
    def _line_rate_hz(self) -> float:
        return self.table.bench.format.shape[-2] * Sensor(self.name, self.table).rate_hz

    def _set_all_segments(self, _: int, arguments: bytes) -> None:
        self._all_segments = switch(arguments)

    def _event(self, name: str) -> str:
        """Reading an event clears it."""
        self._capturing()
        happened, self._events[name] = self._events[name], 0
        return f"{happened:+d}"

    def _arm(self) -> None:
        self._running, self._memory, self._events["armed"] = True, None, 1
        self._sensor.stop()
        if _TRIGGER_V[0] < self.get("TRIGger:EDGE:LEVel") < _TRIGGER_V[1]:
            self._sensor.start(gated=self.get("TRIGger:EDGE:SOURce") == "CHAN3", keep_first=True)

    def _stop(self) -> None:
        self._capturing()
        self._running = False

    def _digitize(self) -> None:
        self._arm()
        while self._capturing():
            self.table.sleep(min(self._sensor.wait_s(), 1) * self.table.time_scale, self.closing)

    def _capturing(self) -> bool:
        if self._running and (exposure := self._sensor.fetch()):
            self._running, self._events["done"] = False, 1
            # A sweep that it failed to take shows as a hole.
            self._holed = exposure.number > 0
            top = (self.table.bench.format.clip or (0, 0xFFFF))[1]
            codes: NDArray[Any] = exposure.data.astype(np.uint16, copy=False)
            shift = 16 - int(top).bit_length()
            self._memory = (codes << shift if shift else codes).reshape(-1, *codes.shape[-2:])
        return self._running

    def _segmented(self) -> bool:
        return bool(self.get("ACQuire:MODE") == "SEGM")

    def _captured_segments(self) -> int:
        captured = self._segmented() and self._memory is not None
        return int(self.get("ACQuire:SEGMented:COUNt")) if captured else 0

    def _index(self) -> int:
        return int(self.get("ACQuire:SEGMented:INDex")) - 1 if self._segmented() else 0

    def _channel(self) -> int:
        return int(self.get("WAVeform:SOURce")[-1])

    def _delay_s(self) -> float:
        return float(self.get("TIMebase:POSition") - self.get("TIMebase:RANGe") / 2)

    def _samples(self) -> NDArray[np.uint16]:
        """The selected channel and segments, in offset binary."""
        channel = self._channel()
        if self._capturing() or self._memory is None or channel > len(self._memory):
            raise Refusal(-221, "Settings conflict")
        codes: NDArray[Any] = self._memory[channel - 1]
        whole = self._all_segments and self._segmented()
        rows = np.arange(self._captured_segments()) if whole else np.array([self._index()])
        columns = np.arange(self.points()) + round(self._delay_s() * self.rate_hz())
        for axis, wanted in enumerate((rows, columns)):
            if not np.array_equal(wanted, np.arange(codes.shape[axis])):
                codes = codes.take(wanted, axis=axis, mode="wrap")
        range_v, offset_v = (self.get(f"CHANnel#:{what}", channel) for what in ("RANGe", "OFFSet"))
        if (range_v, offset_v) != (_BENCH_RANGE_V, 0):
            volts = (codes - float(_MID_SCALE)) / 65536 * _BENCH_RANGE_V - offset_v
            codes = np.clip(volts / range_v * 65536 + _MID_SCALE, 0, 0xFFFF).astype("u2") & 0xFFF0
        codes = codes.clip(np.uint16(self.rails[0]), np.uint16(self.rails[1]))
        if self._holed:
            codes[:, -8:] = self.hole
        return codes

    def _data(self) -> Answer:
        codes, form = self._samples(), self.get("WAVeform:FORMat")
        if form == "ASC":
            scale, offset = (
                self.get(f"CHANnel#:{w}", self._channel()) for w in ("RANGe", "OFFSet")
            )
            volts = (codes.ravel() - float(_MID_SCALE)) / 65536 * scale + offset
            body = memoryview(",".join(f"{value: .6e}" for value in volts).encode())
        else:
            if self.signed():
                codes ^= _MID_SCALE
            word = "<u2" if self.get("WAVeform:BYTeorder") == "LSBF" else ">u2"
            sent = (codes >> 8).astype("u1") if form == "BYTE" else codes.astype(word, copy=False)
            body = sent.view("u1").ravel().data
        return [self.block_header(len(body)), body]


class InfiniiVision(_Oscilloscope):
    """A 4000 X. Its sample rate is fixed, so that the time base sets a segment's length."""

    identity = "KEYSIGHT TECHNOLOGIES,DSO-X 4054A,SIM00001,07.50"
    most_segments = 1000
    rails = (0x0100, 0xFF00)
    hole = 0
    codes: ClassVar[dict[str, int]] = {"BYTE": 0, "WORD": 1, "ASC": 4, "plain": 0}
    settings: ClassVar[dict[str, Any]] = {
        **_Oscilloscope.settings,
        "ACQuire:TYPE": ("NORM", choice("NORMal")),
        "CHANnel#:IMPedance": ("ONEM", choice("ONEMeg", "FIFTy")),
        "TIMebase:MODE": ("MAIN", choice("MAIN")),
        "TRIGger:SWEep": ("AUTO", choice("AUTO", "NORMal")),
        "TRIGger:EDGE:SOURce": ("CHAN1", choice("CHANnel#", "EXTernal")),
        "WAVeform:UNSigned": (1, switch),
        "WAVeform:POINts:MODE": ("NORM", choice("NORMal", "MAXimum", "RAW")),
        "WAVeform:POINts": (1000, lambda t: 8e6 if t.upper() == b"MAX" else number(100, 8e6)(t)),
    }

    def points(self) -> int:
        taken = round(self.get("TIMebase:RANGe") * self.rate_hz())
        return min(taken, int(self.get("WAVeform:POINts")), _LONGEST_SEGMENT)

    def signed(self) -> bool:
        return not self.get("WAVeform:UNSigned")


class InfiniiVision2000(InfiniiVision):
    """A 2000 X, which sends its segments one at a time."""

    identity = "AGILENT TECHNOLOGIES,DSO-X 2024A,SIM00002,02.65"
    most_segments = 250
    segments_at_once = False


class Infiniium(_Oscilloscope):
    """An S-Series: signed samples, a longer preamble, and blocks with no length."""

    identity = "KEYSIGHT TECHNOLOGIES,DSOS254A,SIM00003,06.74"
    most_segments = 16384
    rails = (32, _MID_SCALE + 30720)
    hole = _MID_SCALE + 31232
    codes: ClassVar[dict[str, int]] = {"ASC": 0, "BYTE": 1, "WORD": 2, "plain": 1}
    settings: ClassVar[dict[str, Any]] = {
        **_Oscilloscope.settings,
        "ACQuire:AVERage": (0, switch),
        "ACQuire:INTerpolate": (1, switch),
        "ACQuire:SRATe": (_RATE_HZ, number(1e3, 20e9)),
        "ACQuire:POINts": (1000.0, number(16, _LONGEST_SEGMENT)),
        "CHANnel#:INPut": ("DC", choice("DC", "DC50")),
        "SYSTem:HEADer": (0, switch),
        "TRIGger:SWEep": ("AUTO", choice("AUTO", "TRIGgered")),
        "TRIGger:EDGE:SOURce": ("CHAN1", choice("CHANnel#", "AUX")),
        "WAVeform:STReaming": (0, switch),
    }

    def commands(self) -> dict[str, Handler]:
        return {
            **super().commands(),
            "ADER?": lambda *_: self._event("done"),
            "TRIGger:LEVel": self._set_level,
        }

    def error_text(self, code: int, text: str, how: bytes) -> str:
        return f'{code},"{text}"' if how.upper().startswith(b"STR") else str(code)

    def points(self) -> int:
        return int(self.get("ACQuire:POINts"))

    def rate_hz(self) -> float:
        return float(self.get("ACQuire:SRATe"))

    def signed(self) -> bool:
        return True

    def block_header(self, length: int) -> bytes:
        digits = b"%d" % length
        return b"#0" if self.get("WAVeform:STReaming") else b"#%d%b" % (len(digits), digits)

    def preamble(self) -> str:
        more = '1,4E-6,0,8E-1,0,"1 JAN 2020","00:00:00:00","DSOS254A:SIM00003",2,100,2,1,2.5E9,0'
        return f"{super().preamble()},{more}"

    def _set_level(self, _: int, arguments: bytes) -> None:
        self.put("TRIGger:EDGE:LEVel", number(-8, 8)(arguments.partition(b",")[2]))
