"""Keeps two daemons on one machine from opening one device."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from stokesd.drivers.kinds import Device, Unsupported


def address_of(device: Device, settings: object) -> str:
    """Its VISA resource, or what its driver calls it; empty if it has neither."""
    return str(getattr(settings, "resource", getattr(device, "address", "")))


def canonical(address: str) -> str:
    """One spelling for the VISA resource strings that mean the same device."""
    if serial := re.fullmatch(r"ASRL(.+?)(::INSTR)?", address, re.IGNORECASE):
        port = os.path.realpath(serial[1]) if serial[1].startswith("/") else serial[1]
        address = "ASRL" + port.upper().removeprefix("COM")
    address = re.sub(r"^(TCPIP|USB|GPIB)0::", r"\1::", address.upper())
    return address.replace("LOCALHOST", "127.0.0.1").removesuffix("::INSTR")


def lock_device(name: str, address: str) -> BaseFileLock:
    """The system lets go of the lock when the process ends, however it ends."""
    digest = hashlib.sha256(canonical(address).encode()).hexdigest()[:20]
    path = Path(tempfile.gettempdir()) / f"stokesd-{digest}.lock"
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except (Timeout, PermissionError):
        problem = f"{address} is in use by another stokesd"
        raise Unsupported(name, problem, "End that one with `stokesd shutdown`") from None
    return lock
