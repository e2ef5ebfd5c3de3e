"""ATSApi.dll with one board, which looks at a table. The real atsbindings runs on top of it."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.sim.faults import Fault
from stokesd.sim.sensor import Sensor
from stokesd.sim.table import Table

SUCCESS, FAILED, DMA_IN_PROGRESS, NOT_READY = 512, 513, 518, 573
TIMEOUT, OVERFLOW, INVALID_BUFFER, INVALID_RECORDS = 579, 582, 583, 584
_NAMES = {
    FAILED: b"ApiFailed",
    DMA_IN_PROGRESS: b"ApiDmaInProgress",
    NOT_READY: b"ApiBufferNotReady",
    TIMEOUT: b"ApiWaitTimeout",
    OVERFLOW: b"ApiBufferOverflow",
    INVALID_BUFFER: b"ApiInvalidBuffer",
    INVALID_RECORDS: b"ApiInvalidRecordsPerBuffer",
}
_BOARDS = {"ATS9350": (14, 32), "ATS9360": (25, 128), "ATS9373": (29, 128), "ATS9870": (13, 64)}
"""Each model's kind, and the multiple that its records must be."""
_SETUP = {"SetCaptureClock", "InputControlEx", "SetTriggerOperation", "SetRecordSize"}
_STORED = _SETUP | {"SetExternalTrigger", "SetTriggerDelay", "SetTriggerTimeOut", "ConfigureAuxIO"}
_NPT, _INTERLEAVE, _AUX_TRIGGER_ENABLE = 0x200, 0x1000, 1


class _Export:
    """A function of the library, as ctypes presents one."""

    def __init__(self, name: str, body: Callable[..., Any]) -> None:
        self.__name__ = name
        self._body = body
        self.errcheck: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> Any:
        result = self._body(*args)
        return self.errcheck(result, self, args) if self.errcheck else result


class AtsApi:
    """Give it to atsbindings in place of `ctypes.CDLL("ATSApi.dll")`."""

    def __init__(self, name: str, table: Table, model: str = "ATS9350") -> None:
        self._name, self._table = name, table
        self._kind, self._multiple = _BOARDS[model]
        self._sensor = Sensor(name, table)
        self.settings: dict[str, tuple[Any, ...]] = {}
        """The arguments of the last call of each setter, after the handle."""
        self.memory: dict[int, NDArray[np.uint16]] = {}
        self.freed_while_posted = False
        self._posted: deque[int] = deque()
        self._transfer: tuple[int, int, int] | None = None
        self._expected: int | None = None
        self._overflowed = False
        self._back_at = 0.0

    def __getattr__(self, export: str) -> _Export:
        name = export.removeprefix("Alazar")
        if name == export:
            raise AttributeError(export)
        body = getattr(self, f"_{name}", None) or (lambda _, *args: self._store(name, args))
        setattr(self, export, function := _Export(export, body))
        return function

    def _store(self, name: str, args: tuple[Any, ...]) -> int:
        if name not in _STORED or self._gone:
            return FAILED
        if self._transfer:
            return DMA_IN_PROGRESS
        self.settings[name] = args
        return SUCCESS

    @property
    def _gone(self) -> bool:
        return time.monotonic() < self._back_at

    def _ErrorToText(self, code: int) -> bytes:
        return _NAMES[code]

    def _BoardsInSystemBySystemID(self, system: int) -> int:
        return int(system == 1 and not self._gone)

    def _GetBoardBySystemID(self, system: int, board: int) -> int | None:
        return 1 if (system, board) == (1, 1) else None

    def _GetBoardKind(self, handle: int | None) -> int:
        return self._kind if handle else 0

    def _GetChannelInfo(self, _: int, memory: Any, bits: Any) -> int:
        memory._obj.value, bits._obj.value = 1 << 27, 12
        return SUCCESS

    def _GetFPGAVersion(self, _: int, major: Any, minor: Any) -> int:
        major._obj.value, minor._obj.value = 1, 0
        return SUCCESS

    def _QueryCapability(self, _: int, capability: int, reserved: Any, value: Any) -> int:
        value._obj.value = 0
        return SUCCESS

    def _AllocBufferU16(self, _: int, size: int) -> int:
        buffer = np.empty(size // 2, np.uint16)
        self.memory[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def _FreeBufferU16(self, _: int, address: int) -> int:
        self.freed_while_posted |= address in self._posted
        self.memory.pop(address, None)
        return SUCCESS

    def _BeforeAsyncRead(
        self, _: int, mask: int, offset: int, samples: int, records: int, total: int, flags: int
    ) -> int:
        if self._transfer:
            return DMA_IN_PROGRESS
        laid_out = flags & _NPT and (mask in (1, 2) or (mask == 3 and flags & _INTERLEAVE))
        if not (self.settings.keys() >= _SETUP and laid_out):
            return FAILED
        if self.settings["SetRecordSize"] != (0, samples) or samples % self._multiple:
            return FAILED
        if records < 1:
            return INVALID_RECORDS
        self._transfer, self._overflowed = (mask, records, samples), False
        return SUCCESS

    def _PostAsyncBuffer(self, _: int, address: int, size: int) -> int:
        if not self._transfer:
            return FAILED
        mask, records, samples = self._transfer
        needed = 2 * mask.bit_count() * records * samples
        if address not in self.memory or address in self._posted or size != needed:
            return INVALID_BUFFER
        self._posted.append(address)
        return OVERFLOW if self._overflowed else SUCCESS

    def _StartCapture(self, _: int) -> int:
        if not self._posted:
            return FAILED
        self._expected = 0
        self._sensor.start(gated=self.settings.get("ConfigureAuxIO", [0])[0] == _AUX_TRIGGER_ENABLE)
        return SUCCESS

    def _WaitAsyncBufferComplete(self, _: int, address: int, timeout_ms: int) -> int:
        if self._expected is None or self._transfer is None:
            return FAILED
        if not self._posted or address != self._posted[0]:
            return NOT_READY
        time.sleep(min(self._sensor.wait_s(), timeout_ms / 1e3))
        if self._overflowed or (exposure := self._sensor.fetch()) is None:
            return OVERFLOW if self._overflowed else TIMEOUT
        if gone := self._table.faults.take(self._name, Fault.DISCONNECT):
            self._back_at = time.monotonic() + gone.duration_s
            self.settings.clear()
            self._AbortAsyncRead(_)
            return FAILED
        # DMA cannot skip a frame: once one is lost, the whole transfer has failed.
        if exposure.number != self._expected:
            self._overflowed = True
            return OVERFLOW
        self._expected += 1
        mask, records, samples = self._transfer
        inputs = exposure.data.reshape(-1, *exposure.data.shape[-2:])
        buffer = self.memory[self._posted.popleft()].reshape(records, samples, -1)
        for slot, channel in enumerate(c for c in (0, 1) if mask >> c & 1):
            spectra = inputs[channel % len(inputs)].take(range(records), axis=0, mode="wrap")
            buffer[..., slot] = spectra.take(range(samples), axis=1, mode="wrap") & 0xFFF0
        return SUCCESS

    def _AbortAsyncRead(self, _: int) -> int:
        self._sensor.stop()
        self._posted.clear()
        self._transfer = self._expected = None
        return SUCCESS
