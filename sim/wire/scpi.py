"""The grammar and error queue that SCPI instruments share."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar

from stokesd.sim.wire.device import Reply, WireDevice

Answer = str | list[bytes | memoryview] | None
Handler = Callable[[int, bytes], Answer]
"""Takes the header's number, such as a channel, and the arguments."""

_BLOCK_OR_END = re.compile(rb"#([1-9])|\n")
_QUEUE_LENGTH = 30


class Refusal(Exception):
    """An entry for the error queue: its code and its text."""


def number(low: float, high: float) -> Callable[[bytes], float]:
    def parse(text: bytes) -> float:
        try:
            value = float(text)
        except ValueError:
            raise Refusal(-224, "Illegal parameter value") from None
        if not low <= value <= high:
            raise Refusal(-222, "Data out of range")
        return value

    return parse


def choice(*options: str) -> Callable[[bytes], str]:
    """Options are spelt like `SEGMented`, and come back in their short form."""

    def parse(text: bytes) -> str:
        for option in options:
            if match := _pattern(option).fullmatch(text.decode("latin-1")):
                return _short(option).replace("#", "".join(match.groups("1")))
        raise Refusal(-224, "Illegal parameter value")

    return parse


def switch(text: bytes) -> int:
    return int(choice("ON", "1", "OFF", "0")(text) in ("ON", "1"))


def _short(spelling: str) -> str:
    return re.sub("[a-z]", "", spelling)


@cache
def _pattern(spelling: str) -> re.Pattern[str]:
    """Lower-case letters and `[nodes]` are optional; `#` stands for a number, by default 1."""
    text = re.sub("[a-z]+", r"(?:\g<0>)?", re.sub(r"[*?]", r"\\\g<0>", spelling))
    text = text.replace("[", "(?:").replace("]", ")?").replace("#", r"([1-9])?")
    return re.compile(text, re.IGNORECASE)


class ScpiDevice(WireDevice):
    """A bad command goes to the error queue; a bad query is never answered."""

    serial_port = False
    identity: ClassVar[str]
    settings: ClassVar[dict[str, tuple[Any, Callable[[bytes], Any]]]]
    """Each stored setting's header, with its value after a reset and its parser."""

    def power_on(self) -> None:
        self._values: dict[tuple[str, int], Any] = {}
        self._errors: deque[tuple[int, str]] = deque()
        self._handlers: dict[str, Handler] = {
            "*IDN?": lambda *_: self.identity,
            "*OPC?": lambda *_: "1",
            "*WAI": lambda *_: None,
            "*CLS": lambda *_: self._errors.clear(),
            "*RST": lambda *_: self.power_on(),
            "SYSTem:ERRor?": lambda _, how: self.error_text(*self._next_error(), how),
            **self.commands(),
        }

    def commands(self) -> dict[str, Handler]:
        """What it does beyond storing settings."""
        return {}

    def changed(self, header: str) -> None:
        """Called after each change of a stored setting."""

    def error_text(self, code: int, text: str, how: bytes) -> str:
        return f'{code:+d},"{text}"'

    def get(self, header: str, n: int = 1) -> Any:
        return self._values.get((header, n), self.settings[header][0])

    def put(self, header: str, value: Any, n: int = 1) -> None:
        self._values[header, n] = value

    def take_request(self, received: bytearray) -> bytes | None:
        start = 0
        while (found := _BLOCK_OR_END.search(received, start)) and found[1]:
            start = found.end() + int(found[1])
            length = received[found.end() : start]
            start = start + int(length) if length.isdigit() else found.end()
        if not found:
            return None
        request = bytes(received[: found.start()])
        del received[: found.start() + 1]
        return request

    def answer(self, request: bytes) -> Reply:
        parts: list[bytes | memoryview] = []
        try:
            for header, arguments in _units(request):
                if (answer := self._run(header, arguments)) is not None:
                    parts += [*([answer.encode()] if isinstance(answer, str) else answer), b";"]
        except Refusal as refusal:
            full = len(self._errors) >= _QUEUE_LENGTH
            if full:
                self._errors.pop()
            self._errors.append((-350, "Queue overflow") if full else refusal.args)
            return b""
        parts[-1:] = [b"\n"] if parts else []
        return parts if sum(map(len, parts)) > 4096 else b"".join(parts)

    def _next_error(self) -> tuple[int, str]:
        return self._errors.popleft() if self._errors else (0, "No error")

    def _run(self, header: str, arguments: bytes) -> Answer:
        for spelling, handler in self._handlers.items():
            if match := _pattern(spelling).fullmatch(header):
                return handler(int("".join(match.groups("1")) or 1), arguments)
        for spelling, (_, parse) in self.settings.items():
            if match := _pattern(spelling).fullmatch(header.removesuffix("?")):
                n = int("".join(match.groups("1")) or 1)
                if header.endswith("?"):
                    value = self.get(spelling, n)
                    return f"{value:+.9E}" if isinstance(value, float) else str(value)
                if not arguments:
                    raise Refusal(-109, "Missing parameter")
                self.put(spelling, parse(arguments), n)
                self.changed(spelling)
                return None
        raise Refusal(-113, "Undefined header")


def _units(request: bytes) -> Iterator[tuple[str, bytes]]:
    """A line's commands. A header with no leading colon continues the path of the one before."""
    text, mark, block = request.partition(b"#")
    units = text.strip().split(b";") if text.strip() else []
    path = ""
    for i, unit in enumerate(units, start=1):
        word, _, arguments = unit.strip().partition(b" ")
        header = word.decode("latin-1")
        if not header.startswith("*"):
            header = header[1:] if header.startswith(":") else path + header
            path = header[: header.rfind(":") + 1]
        yield header, arguments.strip() + (mark + block if i == len(units) else b"")
