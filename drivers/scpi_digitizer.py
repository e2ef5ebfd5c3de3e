"""A Keysight oscilloscope as a segmented digitizer: one segment a sweep, one capture a frame."""

import math
import time
from dataclasses import replace
from threading import Event
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from stokesd.drivers.digitizer import DigitizerSettings
from stokesd.drivers.keysight import INFINIIUM, INFINIIVISION, family_of
from stokesd.drivers.kinds import (
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    FrameFormat,
    Identity,
    Kind,
    RawFrame,
    Unsupported,
)
from stokesd.drivers.preamble import Preamble, Record, record_of
from stokesd.drivers.scpi import Scpi
from stokesd.drivers.visa import VisaSettings
from stokesd.drivers.visa_driver import became_true

_SLOWEST_BYTES_PER_S = 1e6
_TRIES = 3
_RANGE_TOLERANCE = 0.05
_RESTORE = "Its front panel was used or it was reset: open it again"


class ScpiDigitizerSettings(DigitizerSettings, VisaSettings):
    trigger_channel: int | None = Field(None, ge=1, le=8, description="Default: the external input")
    gated_trigger_channel: int | None = Field(
        None, ge=1, le=8, description="For scanning: carries the sweep trigger AND the gate"
    )
    fifty_ohm: bool = Field(True, description="False leaves the inputs' impedance as it is")

    @model_validator(mode="after")
    def _suits_a_scope(self) -> Self:
        if self.clock == "k-clock":
            raise ValueError(
                'an oscilloscope has no input for a k-clock: use clock = "internal", '
                "and calibrate with mirrors, which resamples the sweep"
            )
        if {self.trigger_channel, self.gated_trigger_channel} & set(self.channels):
            raise ValueError("a channel cannot carry both a trigger and a fringe")
        return self


class ScpiDigitizer:
    kind = Kind.DIGITIZER
    Settings = ScpiDigitizerSettings
    dead_time = True

    def __init__(self, name: str, settings: ScpiDigitizerSettings) -> None:
        self.name = name
        self._settings = settings
        self._scpi = Scpi(name, settings)
        self._family = INFINIIVISION
        self._all_at_once = False
        self._records: dict[int, Record] = {}
        self._gated: bool | None = None
        """None outside a series."""
        self._armed = False
        self._captured_at: float | None = None

    @property
    def format(self) -> FrameFormat:
        return FrameFormat(
            self._settings.shape, "<u2", self._family.clip, self._settings.acquisition
        )

    @property
    def frame_rate_hz(self) -> float:
        return self._settings.frame_rate_hz

    def open(self, cancel: Event) -> Identity:
        self.close()
        identity = self._scpi.open(cancel)
        try:
            self._family = family_of(self.name, identity)
            self._configure(cancel)
        except BaseException:
            self._scpi.close()
            raise
        limits = {"family": self._family.name, "reads_all_segments_at_once": self._all_at_once}
        return replace(identity, limits=limits)

    def close(self) -> None:
        self.stop()
        self._scpi.close()

    def ping(self, cancel: Event) -> None:
        if self._scpi.ask(":ACQ:MODE?", "[A-Za-z]+", cancel)[:3].upper() != "SEG":
            raise DeviceFault(self.name, "has left segmented mode", _RESTORE)

    def start(self) -> None:
        self._begin(self._settings.trigger_channel, gated=False)

    def start_gated(self) -> None:
        if (channel := self._settings.gated_trigger_channel) is None:
            remedy = (
                "Wire the sweep trigger AND the gate to an input, and set gated_trigger_channel"
            )
            raise Unsupported(self.name, "cannot tell when a scan line begins", remedy)
        self._begin(channel, gated=True)
        self._arm(Event())

    def read(self, cancel: Event) -> RawFrame:
        if self._gated is None:
            raise DeviceFault(self.name, "is not acquiring", "Start it first")
        for lost in range(1 if self._gated else _TRIES):
            frame = self._capture(cancel)
            if self._complete(frame.data):
                return replace(frame, lost_before=lost)
        remedy = "Check that a sweep lasts for the delay and the samples, and the input range"
        raise DeviceFault(self.name, "gave frames with missing samples", remedy)

    def stop(self) -> None:
        armed, self._armed, self._gated = self._armed, False, None
        try:
            if armed:
                self._scpi.link.write_urgently(b":STOP\n")
        except DeviceError:
            self._scpi.close()

    def _configure(self, cancel: Event) -> None:
        settings, family, send = self._settings, self._family, self._scpi.send
        span_s = settings.samples / settings.sample_rate_hz
        if family is INFINIIUM:
            send(":SYST:HEAD OFF", cancel)
        for channel in settings.channels:
            send(f":CHAN{channel}:DISP ON", cancel)
            if settings.fifty_ohm:
                send(family.input_50_ohm.format(channel=channel), cancel)
            send(f":CHAN{channel}:RANG {2 * settings.input_range_v}", cancel)
            send(f":CHAN{channel}:OFFS 0", cancel)
        for command in (
            ":STOP",
            ":ACQ:MODE SEGM",
            ":TIM:REF CENT",
            f":TIM:RANG {span_s}",
            f":TIM:POS {settings.trigger_delay_s + span_s / 2}",
            ":TRIG:MODE EDGE",
            ":TRIG:EDGE:SLOP POS",
            ":WAV:FORM WORD",
            ":WAV:BYT LSBF",
        ):
            send(command, cancel)
        self._trigger_on(settings.trigger_channel, cancel)
        # Last, since the length of a segment limits how many there can be.
        send(f":ACQ:SEGM:COUN {settings.a_lines}", cancel)
        if (segments := self._scpi.number(":ACQ:SEGM:COUN?", cancel)) != settings.a_lines:
            problem = f"holds {segments:g} segments, not {settings.a_lines}"
            raise Unsupported(self.name, problem, "Lower a_lines or samples")
        self._records.clear()
        try:
            send(":WAV:SEGM:ALL ON", cancel)
            self._all_at_once = True
        except Unsupported:
            self._all_at_once = False

    def _trigger_on(self, channel: int | None, cancel: Event) -> None:
        settings = self._settings
        trigger = self._family.external if channel is None else f"CHAN{channel}"
        values = {"rate": settings.sample_rate_hz, "samples": settings.samples}
        for command in (":TRIG:EDGE:SOUR {trigger}", *self._family.setup):
            filled = command.format(trigger=trigger, level=settings.trigger_level_v, **values)
            self._scpi.send(filled, cancel)

    def _begin(self, trigger_channel: int | None, *, gated: bool) -> None:
        self.stop()
        if self._settings.gated_trigger_channel is not None:
            self._trigger_on(trigger_channel, Event())
        self._gated, self._captured_at = gated, None

    def _arm(self, cancel: Event) -> None:
        """Until it says that it is armed, it could still be showing the last capture as done."""
        self._scpi.numbers(self._family.reset, 2, cancel)
        self._armed = True
        with self._scpi.link.exchange(cancel):
            self._scpi.link.write(b":SING\n")
        self._poll((":AER?", 1, 1), 0.0, "did not arm", cancel)

    def _poll(
        self, done: tuple[str, int, int], extra_s: float, problem: str, cancel: Event
    ) -> None:
        query, mask, value = done
        allowed_s = self._settings.timeout_s + extra_s
        ask = self._scpi.number
        if not became_true(lambda: int(ask(query, cancel)) & mask == value, allowed_s, cancel):
            remedy = "Check the sweep trigger's cable, trigger_level_v and line_rate_hz"
            raise DeviceTimeout(self.name, f"{problem} within {allowed_s:.3g} s", remedy)

    def _capture(self, cancel: Event) -> RawFrame:
        settings = self._settings
        try:
            if not self._armed:
                self._arm(cancel)
            armed_at = time.monotonic()
            self._poll(self._family.done, 2 / self.frame_rate_hz, "was not triggered", cancel)
        finally:
            self._armed = False
        time_ns, previous, self._captured_at = time.time_ns(), self._captured_at, time.monotonic()
        meta: dict[str, float | bool] = {"dead_time": True}
        if previous is not None:
            meta["dead_time_s"] = armed_at - previous
        if settings.a_lines > 1:
            meta["line_rate_hz"] = self._line_rate_hz(cancel)
        data = np.empty((len(settings.channels), settings.a_lines, settings.samples), "<u2")
        began = time.perf_counter()
        for channel, spectra in zip(settings.channels, data, strict=True):
            self._transfer(channel, spectra, cancel)
        meta["transfer_s"] = time.perf_counter() - began
        if self._family.sign_bit:
            data ^= self._family.sign_bit
        return RawFrame(data.reshape(settings.shape), time_ns, meta=meta)

    def _line_rate_hz(self, cancel: Event) -> float:
        """As the segments' time tags give it. In a scan, a missed sweep would misplace the rest."""
        a_lines, expected = self._settings.a_lines, self._settings.line_rate_hz
        if (taken := self._scpi.number(":WAV:SEGM:COUN?", cancel)) != a_lines:
            raise DeviceFault(self.name, f"captured {taken:g} segments of {a_lines}", _RESTORE)
        span_s = self._scpi.number(f":ACQ:SEGM:IND {a_lines};:WAV:SEGM:TTAG?", cancel)
        rate_hz = (a_lines - 1) / span_s if span_s > 0 else 0.0
        if self._gated and not math.isclose(rate_hz, expected, rel_tol=0.02):
            problem = f"took {rate_hz:.6g} A-lines a second, and the scan assumed {expected:.6g}"
            raise DeviceFault(self.name, problem, "Check line_rate_hz, and that it re-arms in time")
        return rate_hz

    def _transfer(self, channel: int, spectra: NDArray[np.uint16], cancel: Event) -> None:
        record = self._record(channel, cancel)
        points = int(record.preamble.points)
        exact = points == spectra.shape[1]
        block = spectra if exact else np.empty((len(spectra), points), "<u2")
        if self._all_at_once:
            self._read("", block, cancel)
            # Some firmware accepts the request, and sends the selected segment over and over.
            if len(block) > 1 and np.ptp(block[0]) and (block[0] == block[-1]).all():
                self._scpi.send(":WAV:SEGM:ALL OFF", cancel)
                self._all_at_once = False
        if not self._all_at_once:
            for index, segment in enumerate(block, start=1):
                self._read(f":ACQ:SEGM:IND {index};", segment, cancel)
        if not exact:
            spectra[:] = block[:, record.first : record.first + spectra.shape[1]]

    def _read(self, select: str, into: NDArray[np.uint16], cancel: Event) -> None:
        extra_s = into.nbytes / _SLOWEST_BYTES_PER_S
        self._scpi.read_block(f"{select}:WAV:DATA?", into.data, cancel, extra_s)

    def _record(self, channel: int, cancel: Event) -> Record:
        """How the channel's segments are laid out, once they are known to hold what is wanted."""
        seen = Preamble(*self._scpi.numbers(f":WAV:SOUR CHAN{channel};:WAV:PRE?", 10, cancel))
        unchanged = (seen.format, seen.type) == (self._family.word_format, self._family.plain_type)
        if known := self._records.get(channel):
            unchanged &= known.preamble.agrees_with(seen)
        else:
            span_v = 2 * self._settings.input_range_v
            query = f":CHAN{channel}:RANG?;:CHAN{channel}:OFFS?"
            range_v, offset_v = self._scpi.numbers(query, 2, cancel)
            unchanged &= max(abs(range_v - span_v), abs(offset_v)) <= _RANGE_TOLERANCE * span_v
        if not unchanged:
            raise DeviceFault(self.name, f"has changed the settings of channel {channel}", _RESTORE)
        self._records[channel] = known or record_of(self.name, seen, self._settings)
        return self._records[channel]

    def _complete(self, data: NDArray[np.uint16]) -> bool:
        """Whether no sample is missing. Codes that stand for clipping become the rails."""
        low, high = self._family.clip
        if low <= data.min() and data.max() <= high:
            return True
        complete = not (data == self._family.hole).any()
        np.clip(data, low, high, out=data)
        return complete
