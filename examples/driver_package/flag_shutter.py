"""A driver in a package of its own: a home-made shutter, a flag on a microcontroller's servo.

It answers `ID` with `FLAG <serial>`, and `OPEN`, `SHUT` and `STATE` with `open` or `shut`.
"""

from contextlib import suppress
from threading import Event

from stokesd.drivers.kinds import DeviceError, DeviceFault, Identity, Kind
from stokesd.drivers.visa import Link, Probe, VisaSettings


class FlagSettings(VisaSettings):
    baud: int = 115200


class FlagShutter:
    kind = Kind.SHUTTER
    Settings = FlagSettings

    def __init__(self, name: str, settings: FlagSettings) -> None:
        self.name = name
        # After a time-out, the link sends the probe and drops all that comes before its reply.
        self._link = Link(name, settings, Probe(b"ID\n", rb"FLAG \w+\n"), baud=settings.baud)

    def open(self, cancel: Event) -> Identity:
        serial = self._link.open(cancel).split()[1].decode()
        self.block_beam()
        return Identity("Our workshop", "flag", serial, simulated=serial == "SIM")

    def close(self) -> None:
        with suppress(DeviceError):
            self.block_beam()
        self._link.close()

    def pass_beam(self, cancel: Event) -> None:
        if not self._ask(b"OPEN\n", cancel):
            raise DeviceFault(self.name, "did not open", "Check the servo")

    def block_beam(self) -> None:
        if self._ask(b"SHUT\n", Event()):
            raise DeviceFault(self.name, "did not close", "Switch the source off")

    def passes_beam(self, cancel: Event) -> bool:
        return self._ask(b"STATE\n", cancel)

    def _ask(self, request: bytes, cancel: Event) -> bool:
        return self._link.ask(request, b"\n", "open|shut", cancel)[0] == "open"
