"""What Basler and GenTL cameras share: setting them up, and counting and timing their frames."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.genicam_features import Features, Value
from stokesd.drivers.genicam_settings import GenICamSettings
from stokesd.drivers.kinds import (
    DeviceDisconnected,
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    FrameFormat,
    Identity,
    Interrupted,
    Kind,
    RawFrame,
    Unsupported,
    ensure_can_expose,
)

_SLICE_S = 0.02
_BUFFER_S, _BUFFER_BYTES, _FEWEST_BUFFERS, _MOST_BUFFERS = 1.0, 1 << 28, 4, 1024
_EXPOSURE = ("ExposureTimeAbs", "ExposureTime")
_FRAME_RATE = ("AcquisitionFrameRateAbs", "AcquisitionFrameRate")
_LINE_RATE = ("AcquisitionLineRateAbs", "AcquisitionLineRate")
_LINEAR: dict[str, Value] = {
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    "ExposureMode": "Timed",
    "GammaEnable": False,
    "Gamma": 1.0,
    "LUTEnable": False,
}
"""Whatever the camera was left with, counts must be proportional to light."""
_GIGE_IDS = 65535


class Grab(NamedTuple):
    data: NDArray[Any] | None
    """A copy; None if the transfer failed."""
    block_id: int | None


class GenICamCamera(ABC):
    kind = Kind.CAMERA
    dead_time = False

    def __init__(self, name: str, settings: GenICamSettings) -> None:
        self.name = name
        self._settings = settings
        self._wanted_s = settings.exposure_s
        self._features: Features | None = None
        self._streaming = False
        self._last_id: int | None = None
        self._seen = self._delivered = 0
        self.format = FrameFormat((0, 0), "<u2")
        self.exposure_s = self.frame_rate_hz = 0.0
        self.exposure_limits_s = (0.0, 0.0)

    @abstractmethod
    def _connect(self) -> tuple[Identity, Features]: ...

    @abstractmethod
    def _disconnect(self) -> None:
        """Also after a `_connect` that failed half-way."""

    @abstractmethod
    def _start_stream(self, buffers: int) -> None: ...

    @abstractmethod
    def _stop_stream(self) -> None: ...

    @abstractmethod
    def _grab(self, timeout_s: float) -> Grab | None: ...

    def _trigger(self, features: Features) -> None:
        features.execute("TriggerSoftware")

    def open(self, cancel: Event) -> Identity:
        self.close()
        try:
            with self._typed_errors():
                identity, self._features = self._connect()
                self._configure(self._features)
        except BaseException:
            self.close()
            raise
        limits = {"exposure_s": list(self.exposure_limits_s), "shape": list(self.format.shape)}
        return replace(identity, limits=limits)

    def close(self) -> None:
        self.stop()
        self._features = None
        with suppress(DeviceError), self._typed_errors():
            self._disconnect()

    def ping(self, cancel: Event) -> None:
        """Values are cached, so only a write is sure to reach the camera."""
        with self._using() as features:
            features.prefer("AcquisitionMode", "Continuous")

    def set_exposure(self, exposure_s: float) -> float:
        ensure_can_expose(self, exposure_s, in_series=self._streaming)
        with self._using() as features:
            if name := features.first(*_EXPOSURE):
                low, high = features.get(name, "min"), features.get(name, "max")
                features.set(name, min(max(exposure_s * 1e6, low), high))
                self._wanted_s = exposure_s
            self._read_timing(features)
        return self.exposure_s

    def start(self) -> None:
        self._begin(None)

    def start_gated(self) -> None:
        if self._settings.stack > 1:
            raise Unsupported(self.name, "cannot stack frames in a scan", "Use a line camera")
        self._begin(self._settings.gate_input)

    def snap(self, cancel: Event) -> RawFrame:
        """Streams afresh, and gives a frame that it triggered; or else the second to arrive."""
        with self._using() as features:
            triggered = self._settings.stack == 1 and features.first("TriggerSoftware")
            try:
                self._begin("Software" if triggered else None, 2 / self.frame_rate_hz)
                while self._grab(_SLICE_S / 20) and triggered:
                    if cancel.is_set():
                        raise Interrupted
                if triggered:
                    self._trigger(features)
                else:
                    self.read(cancel)
                frame = self.read(cancel)
                return RawFrame(frame.data, frame.time_ns, meta=frame.meta)
            finally:
                self.stop()

    def read(self, cancel: Event) -> RawFrame:
        """A frame that lacks one of its parts is lost as a whole."""
        stack, parts = self._settings.stack, list[NDArray[Any]]()
        allowed_s = self._settings.timeout_s + 5 / self.frame_rate_hz
        deadline = time.monotonic() + allowed_s
        with self._using():
            if not self._streaming:
                raise DeviceFault(self.name, "is not acquiring", "Start it first")
            while len(parts) < stack:
                if cancel.is_set():
                    raise Interrupted
                if grab := self._grab(_SLICE_S):
                    skipped = self._count(grab.block_id)
                    if skipped or grab.data is None:
                        parts.clear()
                    if grab.data is not None and (self._seen - 1) % stack == len(parts):
                        parts.append(grab.data)
                if not (grab and parts) and time.monotonic() > deadline:
                    problem = f"delivered no whole frame within {allowed_s:.3g} s"
                    raise DeviceTimeout(
                        self.name, problem, "Check its trigger, cable and bandwidth"
                    )
        data = np.concatenate(parts) if stack > 1 else parts[0]
        if (data.shape, data.dtype) != (self.format.shape, np.dtype(self.format.dtype)):
            problem = f"sent {data.shape} {data.dtype} in place of {self.format.shape}"
            raise DeviceFault(self.name, problem, "Open it again")
        number = self._seen // stack
        lost, self._delivered = number - self._delivered - 1, number
        timed = self.exposure_limits_s[0] < self.exposure_limits_s[1]
        return RawFrame(
            data, time.time_ns(), lost, {"exposure_s": self.exposure_s} if timed else {}
        )

    def stop(self) -> None:
        streaming, self._streaming = self._streaming, False
        if streaming:
            with suppress(DeviceError), self._typed_errors():
                self._stop_stream()

    def _choose(self, serials: list[str]) -> int:
        wanted = self._settings.serial
        if wanted in serials or (wanted is None and len(serials) == 1):
            return serials.index(wanted) if wanted else 0
        if wanted is None and serials:
            raise Unsupported(self.name, "is one of several", f"Set serial to one of {serials}")
        remedy = f"These are: {', '.join(serials)}" if serials else "Check its cable and power"
        raise DeviceDisconnected(self.name, f"camera {wanted or 'of this kind'} is absent", remedy)

    def _configure(self, features: Features) -> None:
        settings = self._settings
        for name, value in {**_LINEAR, "AcquisitionMode": "Continuous"}.items():
            features.prefer(name, value)
        features.set("PixelFormat", settings.pixel_format)
        for name, value in settings.features.items():
            features.set(name, value)
        for size, length, offset, start in (
            ("Width", settings.width, "OffsetX", settings.offset_x),
            ("Height", settings.height, "OffsetY", settings.offset_y),
        ):
            features.prefer(offset, 0)
            if length:
                features.set(size, length)
            if start:
                features.set(offset, start)
        if settings.frame_rate_hz:
            features.prefer("AcquisitionFrameRateEnable", True)
        for names, rate in (
            (_FRAME_RATE, settings.frame_rate_hz),
            (_LINE_RATE, settings.line_rate_hz),
        ):
            if rate:
                features.set(features.first(*names) or names[-1], rate)
        if self._wanted_s is not None:
            features.set(features.first(*_EXPOSURE) or _EXPOSURE[-1], self._wanted_s * 1e6)
        self._read_timing(features)
        bits = int(settings.pixel_format.removeprefix("Mono"))
        acquisition = settings.model_dump(include={"offset_x", "offset_y", "pixel_format"})
        if gain := features.first("Gain", "GainRaw"):
            acquisition["gain"] = features.get(gain)
        shape = (settings.stack * features.get("Height"), features.get("Width"))
        acquisition["width"] = shape[1]
        self.format = FrameFormat(
            shape, "|u1" if bits == 8 else "<u2", (0, 2**bits - 1), acquisition
        )

    def _read_timing(self, features: Features) -> None:
        """A camera with no exposure feature is taken to expose for its whole period."""
        line = features.first("ResultingLineRateAbs", "ResultingLineRate", *_LINE_RATE)
        frame = features.first("ResultingFrameRateAbs", "ResultingFrameRate", *_FRAME_RATE)
        if not (line or frame):
            raise Unsupported(self.name, "has no feature that gives its frame or line rate")
        rate_hz = features.get(line) / features.get("Height") if line else features.get(str(frame))
        self.exposure_s = shortest = longest = 1 / rate_hz
        if name := features.first(*_EXPOSURE):
            spans = (features.get(name, what) / 1e6 for what in ("value", "min", "max"))
            self.exposure_s, shortest, longest = spans
        self.exposure_limits_s = (shortest, longest)
        self.frame_rate_hz = min(rate_hz, 1 / self.exposure_s) / self._settings.stack

    def _begin(self, trigger: str | None, buffer_s: float = _BUFFER_S) -> None:
        self.stop()
        with self._using() as features:
            features.prefer("TriggerSelector", "FrameStart")
            if trigger:
                features.set("TriggerMode", "On")
                features.set("TriggerSource", trigger)
                features.prefer("TriggerActivation", "RisingEdge")
            else:
                features.prefer("TriggerMode", "Off")
                for name, value in self._settings.features.items():
                    if name.startswith("Trigger"):
                        features.set(name, value)
            frames = buffer_s * self.frame_rate_hz * self._settings.stack
            buffers = min(int(frames), _BUFFER_BYTES // features.get("PayloadSize"), _MOST_BUFFERS)
            self._last_id, self._seen, self._delivered = None, 0, 0
            self._streaming = True
            self._start_stream(max(buffers, _FEWEST_BUFFERS))

    def _count(self, block_id: int | None) -> int:
        """Count a grab, and return how many went missing before it. GigE ids wrap round to 1."""
        skipped, last = 0, self._last_id
        if last is not None and block_id:
            skipped = block_id - last - 1
            if skipped < 0 and last <= _GIGE_IDS:
                skipped %= _GIGE_IDS
            if not 0 <= skipped < _GIGE_IDS // 2 and block_id <= last:
                raise DeviceFault(self.name, f"sent frame {block_id} after {last}", "Open it again")
        self._seen += skipped + 1
        self._last_id = last + 1 if block_id is None and last is not None else block_id
        return skipped

    @contextmanager
    def _using(self) -> Iterator[Features]:
        if self._features is None:
            raise DeviceDisconnected(self.name, "is not connected", "Open it first")
        with self._typed_errors():
            yield self._features

    @contextmanager
    def _typed_errors(self) -> Iterator[None]:
        """The bindings' exceptions share no base, but they all come from SWIG modules."""
        try:
            yield
        except Exception as error:
            if not any(word in type(error).__module__ for word in ("genicam", "gentl", "genapi")):
                raise
            problem = f"failed ({str(error).partition(' : ')[0]:.200})"
            remedy = "Check its cable, and that no other program holds it"
            raise DeviceDisconnected(self.name, problem, remedy) from error
