"""The instruments that the daemon can run. Each package has a module `rig` that defines `RIG`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from stokesd.protocol.strict import suggestion

if TYPE_CHECKING:
    from stokesd.daemon.rig import Rig

RIGS = ("psoct", "oct", "lctf", "underwater")


def find_rig(name: str) -> Rig:
    if name.lower() not in RIGS:
        raise ValueError(f"unknown rig {name!r}; {suggestion(name, RIGS)}")
    rig: Rig = import_module(f"{__name__}.{name.lower()}.rig").RIG
    return rig
