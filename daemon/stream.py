"""The simplest source: one device that delivers frames."""

from collections.abc import Generator
from contextlib import suppress
from threading import Event

from stokesd.drivers.kinds import EndOfData, FrameSource, RawFrame


class Stream:
    def __init__(self, device: FrameSource) -> None:
        self._device = device
        self.lossless = device.frame_rate_hz is None
        self.devices: tuple[str, ...] = (device.name,)

    def frames(self, cancel: Event) -> Generator[RawFrame, None, None]:
        try:
            self._device.start()
            with suppress(EndOfData):
                while True:
                    yield self._device.read(cancel)
        finally:
            self._device.stop()
