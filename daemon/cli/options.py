"""What the commands that talk to a running daemon have in common."""

from pathlib import Path
from typing import Annotated

import typer

from stokesd.protocol import Client
from stokesd.protocol.commands import DEFAULT_CONTROL

__all__ = ["DEFAULT_CONTROL", "ControlOption", "KeysOption", "connect"]

ControlOption = Annotated[
    str,
    typer.Option("--control", envvar="STOKESD_CONTROL", metavar="ENDPOINT", help="The daemon."),
]
KeysOption = Annotated[
    Path | None,
    typer.Option("--keys", envvar="STOKESD_KEYS", help="A client's folder from `stokesd keys`."),
]


def connect(control: str, keys: Path | None, timeout_s: float = 60.0) -> Client:
    """A client of a daemon that has just answered, so that its absence is reported promptly."""
    client = Client(control=control, keys=keys, timeout_s=timeout_s)
    client.command("status", timeout_s=4.0)
    return client
