"""What can go wrong between a client and a daemon."""

from typing import Literal

ErrorCode = Literal[
    "malformed", "unknown_command", "invalid", "refused", "forbidden", "device", "busy", "internal"
]


class ProtocolError(ValueError):
    """A message does not follow the wire format."""


class CommandError(Exception):
    """The daemon did not carry out a command."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
