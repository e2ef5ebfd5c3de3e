"""A camera on a socket, so that one process can hold it and the devices that it looks through."""

import numpy as np

from stokesd.drivers.kinds import pause
from stokesd.sim.sensor import EXPOSURE_LIMITS_S, Sensor
from stokesd.sim.wire.device import Reply, WireDevice

_LONGEST_WAIT_S = 0.05


class Camera(WireDevice):
    driver = "socket_camera"
    serial_port = False
    terminator = b"\n"

    def power_on(self) -> None:
        if len(self.table.bench.format.shape) != 2:
            raise ValueError("this bench has two channels, so it needs a digitizer, not a camera")
        self._sensor = Sensor(self.name, self.table)
        self._started = False

    def answer(self, request: bytes) -> Reply:
        sensor = self._sensor
        match request.decode("latin-1").split():
            case ["ID?"]:
                return b"STOKESD CAMERA SIM00001\n"
            case ["FORMAT?"]:
                return self._format()
            case ["FRAME?"]:
                return self._frame()
            case ["START", "FREE" | "GATED" | "SINGLE" as how]:
                sensor.start(gated=how == "GATED", single=how == "SINGLE")
                self._started = True
            case ["STOP"]:
                self._started = False
            case ["EXPOSE", text] if (exposure_s := _exposure_s(text)) is not None:
                sensor.exposure_s, self._started = exposure_s, False
            case _:
                return b"ERROR\n"
        return f"TIMING {sensor.exposure_s} {sensor.rate_hz}\n".encode()

    def _format(self) -> bytes:
        format = self.table.bench.format
        top = format.clip[1] if format.clip else 0
        fields = (*format.shape, np.dtype(format.dtype).str, top, *EXPOSURE_LIMITS_S)
        return f"FORMAT {' '.join(map(str, fields))}\n".encode()

    def _frame(self) -> Reply:
        if not self._started:
            return b"IDLE\n"
        pause(min(self._sensor.wait_s(), _LONGEST_WAIT_S), self.closing)
        if (exposure := self._sensor.fetch()) is None:
            return b"WAIT\n"
        data = np.ascontiguousarray(exposure.data)
        header = f"FRAME {exposure.number} {exposure.time_ns} {data.nbytes}\n"
        return [header.encode(), data.data, b"\n"]


def _exposure_s(text: str) -> float | None:
    try:
        exposure_s = float(text)
    except ValueError:
        return None
    shortest, longest = EXPOSURE_LIMITS_S
    return round(exposure_s, 6) if shortest <= exposure_s <= longest else None
