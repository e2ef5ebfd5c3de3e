"""Text commands to a SCPI instrument, each checked against its error queue."""

import math
import re
from collections.abc import Sequence
from threading import Event

from stokesd.drivers.kinds import Identity, Unsupported
from stokesd.drivers.visa import Link, Probe, VisaSettings

_FIELD = rb"[ -+\--~]"
_IDENTITY = Probe(
    b"*IDN?\n", rb"[A-Za-z][A-Za-z .&-]{2,40},%b{1,40},%b{0,40},%b{1,60}\r?\n" % ((_FIELD,) * 3)
)
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ERROR = r'([+-]?\d{1,6})(?:,\s*"?([ -~]*?)"?)?'


class Scpi:
    def __init__(self, name: str, settings: VisaSettings) -> None:
        self.name = name
        self.link = Link(name, settings, _IDENTITY)

    def open(self, cancel: Event) -> Identity:
        fields = self.link.open(cancel).decode("ascii").split(",")
        vendor, model, serial, firmware = (field.strip() for field in fields)
        return Identity(vendor, model, serial, firmware, simulated=serial.startswith("SIM"))

    def close(self) -> None:
        self.link.close()

    def send(self, command: str, cancel: Event, block: bytes = b"", extra_s: float = 0.0) -> None:
        """Raises `Unsupported` with the instrument's own words if it refuses."""
        with self.link.exchange(cancel, extra_s):
            length = str(len(block))
            header = f"#{len(length)}{length}" if block else ""
            self.link.write(f"*CLS;{command}{header}".encode() + block + b"\n")
            self.link.write(b":SYST:ERR?\n")
            code, text = self.link.parse(self.link.read_until(b"\n"), _ERROR).groups()
        if int(code):
            problem = f"refused {command!r} with error {int(code)}" + (f" ({text})" if text else "")
            raise Unsupported(
                self.name, problem, "Check the settings against what the model offers"
            )

    def ask(self, query: str, pattern: str, cancel: Event) -> str:
        return self.link.ask(query.encode() + b"\n", b"\n", pattern, cancel)[0]

    def numbers(self, query: str, count: int, cancel: Event) -> Sequence[float]:
        """The first `count` fields of the reply, or of the replies to a compound query."""
        with self.link.exchange(cancel):
            self.link.write(query.encode() + b"\n")
            reply = self.link.read_until(b"\n")
            fields = re.split(b"[,;]", reply, maxsplit=count)[:count]
            values = [float(self.link.parse(field, _NUMBER)[0]) for field in fields]
            if len(values) < count or not all(map(math.isfinite, values)):
                raise self.link.bad_reply(reply)
        return values

    def number(self, query: str, cancel: Event) -> float:
        return self.numbers(query, 1, cancel)[0]

    def read_block(self, query: str, into: memoryview, cancel: Event, extra_s: float) -> None:
        """A block of exactly that size, with a length in its header or without (`#0`)."""
        link = self.link
        with link.exchange(cancel, extra_s):
            link.write(query.encode() + b"\n")
            digits = int(link.parse(link.read_exactly(2), r"#(\d)")[1])
            if digits:
                length = link.read_exactly(digits)
                if not length.isdigit() or int(length) != into.nbytes:
                    raise link.bad_reply(b"#%d%b, not %d bytes" % (digits, length, into.nbytes))
            link.read_into(into)
            if (end := link.read_exactly(1)) != b"\n":
                raise link.bad_reply(b"a block that went on with " + end)
