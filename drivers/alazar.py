"""AlazarTech ATS9350, ATS9360 and ATS9373 in NPT AutoDMA mode: one DMA buffer a frame."""

import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any, Literal

import numpy as np
from pydantic import Field

from stokesd.drivers.digitizer import DigitizerSettings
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
)
from stokesd.drivers.vendor import vendor_module

_MODELS = ("ATS9350", "ATS9360", "ATS9373")
_LARGEST_BUFFER = 64 << 20
_BUFFER_S, _BUFFER_BYTES, _FEWEST_BUFFERS, _MOST_BUFFERS = 1.0, 1 << 28, 4, 256
_ENDLESS = 0x7FFFFFFF
_SLICE_MS = 20
_TOP_CODE = 0xFFF0
_MOST_OVERFLOWS = 3


class AlazarSettings(DigitizerSettings):
    system: int = Field(1, ge=1)
    board: int = Field(1, ge=1)
    k_clock_source: Literal["ac", "fast"] = Field("ac", description="The SDK's name for ECLK")
    ttl_trigger: bool = Field(False, description="Use TRIG IN as a TTL input, with its fixed level")
    timeout_s: float = Field(2.0, gt=0, le=3600, description="How late a frame may be")


class _ApiError(DeviceFault):
    """`problem` ends with the library's name for the error."""


class Alazar:
    kind = Kind.DIGITIZER
    Settings = AlazarSettings
    dead_time = False

    def __init__(self, name: str, settings: AlazarSettings) -> None:
        self.name = name
        self.address = f"alazar {settings.system}.{settings.board}"
        self.format = FrameFormat(settings.shape, "<u2", (0, _TOP_CODE), settings.acquisition)
        self.frame_rate_hz = settings.frame_rate_hz
        self._settings = settings
        self._ats: Any = None
        self._board: Any = None
        self._model = ""
        self._buffers: deque[Any] = deque()
        self._gated: bool | None = None
        """None outside a series."""
        self._armed_at = 0.0
        self._read_since = 0

    def open(self, cancel: Event) -> Identity:
        self.close()
        settings = self._settings
        library = vendor_module(self.name, "atsbindings", "alazar")
        self._ats = library.Ats
        try:
            with self._typed_errors():
                if library.System.boards_in_system_by_system_id(settings.system) < settings.board:
                    problem = f"there is no board {settings.system}.{settings.board}"
                    raise DeviceDisconnected(self.name, problem, "Check it with AlazarDSO")
                self._board = board = library.Board(settings.system, settings.board)
                self._model = board.get_board_kind().name
                self._check()
                self._configure()
                self._allocate(library.Buffer)
                serial = board.query_capability(self._ats.Capabilities.GET_SERIAL_NUMBER)
                firmware = "{}.{}".format(*board.get_fpga_version())
        except BaseException:
            self.close()
            raise
        limits = {"buffers": len(self._buffers), "samples_multiple": board.bsi.record_resolution}
        return Identity("AlazarTech", self._model, str(serial), firmware, serial == 0, limits)

    def close(self) -> None:
        self.stop()
        self._buffers.clear()
        self._board = None

    def start(self) -> None:
        self._arm(gated=False)

    def start_gated(self) -> None:
        self._arm(gated=True)

    def read(self, cancel: Event) -> RawFrame:
        """After an overflow it re-arms. The frames lost are then reckoned from the time gone by."""
        if self._gated is None:
            raise DeviceFault(self.name, "is not acquiring", "Open and start it first")
        lost = 0
        for _ in range(_MOST_OVERFLOWS):
            if self._await_buffer(cancel):
                return self._take_buffer(lost)
            taken = round((time.monotonic() - self._armed_at) * self.frame_rate_hz)
            lost += max(taken - self._read_since, 1)
            self._arm(self._gated)
        remedy = "Check that its PCIe slot carries this rate, and that the k-clock never stops"
        raise DeviceFault(self.name, f"overflowed {_MOST_OVERFLOWS} times in a row", remedy)

    def stop(self) -> None:
        gated, self._gated = self._gated, None
        if gated is not None:
            with suppress(DeviceError), self._typed_errors():
                self._board.abort_async_read()

    def _check(self) -> None:
        settings, ats, info = self._settings, self._ats, self._board.bsi
        if self._model not in _MODELS:
            problem = f"is an {self._model}, which this driver does not know"
            raise Unsupported(self.name, problem, f"It drives {', '.join(_MODELS)}")
        ranges = [each.to_volts for each in info.input_ranges(ats.Impedances.IMPEDANCE_50_OHM)]
        rates = [each.to_hertz for each in info.sample_rates]
        shortest, step = info.min_record_size, info.record_resolution
        for fits, key, offer in (
            (max(settings.channels) <= info.channels, "channels", "1 (A) and 2 (B)"),
            (
                settings.samples >= shortest and settings.samples % step == 0,
                "samples",
                f"multiples of {step}, from {shortest}",
            ),
            (settings.frame_bytes <= _LARGEST_BUFFER, "a_lines", "frames of up to 64 MiB"),
            (settings.input_range_v in ranges, "input_range_v", ranges),
            (
                settings.clock == "k-clock" or settings.sample_rate_hz in rates,
                "sample_rate_hz",
                rates,
            ),
            (
                abs(settings.trigger_level_v) < self._trigger_range()[1],
                "trigger_level_v",
                f"up to {self._trigger_range()[1]} V",
            ),
        ):
            if not fits:
                problem = f"an {self._model} cannot do {key} = {getattr(settings, key)}"
                raise Unsupported(self.name, problem, f"It offers {offer}")

    def _trigger_range(self) -> tuple[Any, float]:
        ranges = self._ats.ExternalTriggerRanges
        return (
            (ranges.ETR_5V_50OHM, 5.0) if self._model == "ATS9350" else (ranges.ETR_2V5_50OHM, 2.5)
        )

    def _configure(self) -> None:
        settings, ats, board = self._settings, self._ats, self._board
        board.abort_async_read()
        if settings.clock == "k-clock":
            source = (
                "EXTERNAL_CLOCK_AC" if settings.k_clock_source == "ac" else "FAST_EXTERNAL_CLOCK"
            )
            clock = ats.ClockSources[source], ats.SampleRates.SAMPLE_RATE_USER_DEF
        else:
            clock = (
                ats.ClockSources.INTERNAL_CLOCK,
                ats.SampleRates.from_hertz(settings.sample_rate_hz),
            )
        board.set_capture_clock(*clock)
        for channel in settings.channels:
            board.input_control_ex(
                ats.Channels(channel),
                ats.Couplings.DC_COUPLING,
                ats.InputRanges.from_volts(settings.input_range_v),
                ats.Impedances.IMPEDANCE_50_OHM,
            )
        trigger_range, full_scale_v = self._trigger_range()
        rising = ats.TriggerSlopes.TRIGGER_SLOPE_POSITIVE
        level = round(128 + 127 * settings.trigger_level_v / full_scale_v)
        board.set_trigger_operation(
            ats.TriggerOperations.TRIG_ENGINE_OP_J,
            *(ats.TriggerEngines.TRIG_ENGINE_J, ats.TriggerSources.TRIG_EXTERNAL, rising, level),
            *(ats.TriggerEngines.TRIG_ENGINE_K, ats.TriggerSources.TRIG_DISABLE, rising, 128),
        )
        ttl = ats.ExternalTriggerRanges.ETR_TTL
        board.set_external_trigger(
            ats.Couplings.DC_COUPLING, ttl if settings.ttl_trigger else trigger_range
        )
        step = board.bsi.samples_per_timestamp(len(settings.channels))
        board.set_trigger_delay(
            step * round(settings.trigger_delay_s * settings.sample_rate_hz / step)
        )
        board.set_trigger_time_out(0)  # Otherwise it would trigger itself, and deliver noise.
        board.set_record_size(0, settings.samples)

    def _allocate(self, buffer_type: Any) -> None:
        settings = self._settings
        wanted = min(_BUFFER_S * self.frame_rate_hz, _BUFFER_BYTES / settings.frame_bytes)
        shape = (len(settings.channels), settings.a_lines, settings.samples)
        for _ in range(min(max(int(wanted), _FEWEST_BUFFERS), _MOST_BUFFERS)):
            self._buffers.append(buffer_type(self._board, *shape, interleave_samples=True))

    def _arm(self, gated: bool) -> None:
        self.stop()
        if self._board is None:
            raise DeviceDisconnected(self.name, "is not connected", "Open it first")
        settings, ats, board = self._settings, self._ats, self._board
        flags = ats.ADMAModes.ADMA_NPT | ats.ADMAFlags.ADMA_EXTERNAL_STARTCAPTURE
        if len(settings.channels) == 2:
            flags |= ats.ADMAFlags.ADMA_INTERLEAVE_SAMPLES
        if self._model != "ATS9350":
            flags |= ats.ADMAFlags.ADMA_FIFO_ONLY_STREAMING
        self._gated = gated
        with self._typed_errors():
            if gated:
                rising = ats.TriggerSlopes.TRIGGER_SLOPE_POSITIVE.value
                board.configure_aux_io(ats.AuxIOModes.AUX_IN_TRIGGER_ENABLE, rising)
            else:
                # Never an output: the gate may be wired to this connector.
                board.configure_aux_io(ats.AuxIOModes.AUX_IN_AUXILIARY, 0)
            mask = sum(settings.channels)
            board.before_async_read(mask, 0, settings.samples, settings.a_lines, _ENDLESS, flags)
            for buffer in self._buffers:
                board.post_async_buffer(buffer.address, buffer.size)
            board.start_capture()
        self._armed_at, self._read_since = time.monotonic(), 0

    def _await_buffer(self, cancel: Event) -> bool:
        """False on overflow."""
        allowed_s = self._settings.timeout_s + 5 / self.frame_rate_hz
        deadline = time.monotonic() + allowed_s
        while not cancel.is_set():
            try:
                with self._typed_errors():
                    self._board.wait_async_buffer_complete(self._buffers[0].address, _SLICE_MS)
                return True
            except _ApiError as error:
                if error.problem.endswith("ApiBufferOverflow"):
                    return False
                if not error.problem.endswith("ApiWaitTimeout"):
                    raise
            if time.monotonic() > deadline:
                remedy = "Check the sweep trigger, trigger_level_v, the k-clock and any gate"
                raise DeviceTimeout(self.name, f"gave no frame within {allowed_s:.3g} s", remedy)
        raise Interrupted

    def _take_buffer(self, lost: int) -> RawFrame:
        settings, buffer, time_ns = self._settings, self._buffers[0], time.time_ns()
        count = len(settings.channels)
        interleaved = buffer.buffer.reshape(settings.a_lines, settings.samples, count)
        data = np.empty((count, settings.a_lines, settings.samples), "<u2")
        for spectra, channel in zip(data, settings.channels, strict=True):
            spectra[:] = interleaved[..., sorted(settings.channels).index(channel)]
        self._buffers.rotate(-1)
        self._read_since += 1
        try:
            with self._typed_errors():
                self._board.post_async_buffer(buffer.address, buffer.size)
        except _ApiError as error:
            # The next wait reports an overflow too.
            if not error.problem.endswith("ApiBufferOverflow"):
                raise
        meta = {"rearmed": True} if lost else {}
        return RawFrame(data.reshape(settings.shape), time_ns, lost, meta)

    @contextmanager
    def _typed_errors(self) -> Iterator[None]:
        """atsbindings raises plain exceptions, whose text names the call and the error."""
        try:
            yield
        except DeviceError:
            raise
        except Exception as error:
            found = re.search(r"(Alazar\w+).*(Api\w+)", str(error), re.DOTALL)
            problem = f"{found[1]} failed with {found[2]}" if found else f"failed ({error!r})"
            raise _ApiError(self.name, problem, "Open it again, or try AlazarDSO") from error
