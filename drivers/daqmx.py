"""What the drivers for National Instruments boards share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stokesd.drivers.kinds import DeviceDisconnected, DeviceFault, Identity, Unsupported
from stokesd.drivers.vendor import vendor_module

CHANNEL = r"^/?[\w-]+/[\w/]+$"
_ABSENT = (-200220, -88705, -88709, -201003)
_RESERVED = -50103


class Daqmx:
    """The library, for the board that has a given channel."""

    def __init__(self, name: str, channel: str) -> None:
        self._name = name
        self.board = channel.lstrip("/").partition("/")[0]
        self._library: Any = None

    def open(self) -> Identity:
        self._library = vendor_module(self._name, "nidaqmx", "nidaqmx")
        with self.calls() as nidaqmx:
            board = nidaqmx.system.Device(self.board)
            serial = f"{board.serial_num:08X}"
            return Identity("NI", board.product_type, serial, simulated=board.is_simulated)

    def close(self) -> None:
        self._library = None

    @contextmanager
    def calls(self) -> Iterator[Any]:
        """Gives the `nidaqmx` module, and turns its errors into typed ones."""
        if (nidaqmx := self._library) is None:
            raise DeviceDisconnected(self._name, "is not connected", "Open it first")
        try:
            yield nidaqmx
        except nidaqmx.errors.DaqError as error:
            text = str(error).strip().partition("\n")[0].rstrip(".")
            problem = f"NI-DAQmx error {error.error_code} on {self.board} ({text})"
            if error.error_code in _ABSENT:
                remedy = "Check its cable, and its name in NI MAX"
                raise DeviceDisconnected(self._name, problem, remedy) from error
            remedy = "Another program holds it" if error.error_code == _RESERVED else ""
            raise DeviceFault(self._name, problem, remedy) from error
        except nidaqmx.errors.Error as error:
            problem = f"NI-DAQmx did not load ({str(error).partition('.')[0]})"
            raise Unsupported(self._name, problem, "Install NI's driver") from error
