"""Keeps two daemons on one machine from opening one device."""

import hashlib
import os
import re
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from stokesd.drivers.kinds import Device, Unsupported

_NUMBER = r"(0X[0-9A-F]+|[0-9]+)"


def address_of(device: Device, settings: object) -> str:
    """Its VISA resource, or what its driver calls it; empty if it has neither."""
    return str(getattr(settings, "resource", getattr(device, "address", "")))


def canonical(address: str) -> str:
    """One spelling for the VISA resource strings that mean the same device."""
    if serial := re.fullmatch(r"ASRL(.+?)(::INSTR)?", address, re.IGNORECASE):
        port = os.path.realpath(serial[1]) if serial[1].startswith("/") else serial[1]
        return "ASRL" + port.upper().removeprefix("COM")
    address = re.sub(r"^(TCPIP|USB|GPIB)0::", r"\1::", address.upper()).removesuffix("::INSTR")
    if usb := re.fullmatch(rf"USB\d*::{_NUMBER}::{_NUMBER}::([^:]+)(::0)?", address):
        vendor, model = (int(id, 16 if "X" in id else 10) for id in usb.group(1, 2))
        return f"USB::{vendor}::{model}::{usb[3]}"
    if lan := re.fullmatch(r"TCPIP\d*::([^:\[]+)(::.+)?", address):
        host, part = lan[1], lan[2] or ""
        with suppress(OSError, UnicodeError):  # Opening the device will say that it is unknown.
            host = socket.gethostbyname(host)
        # VXI-11 and HiSLIP lead to one instrument. A port may be one of a serial server's many.
        return f"TCPIP::{host}{'' if part in ('::INST0', '::HISLIP0') else part}"
    return address


def lock_device(name: str, address: str) -> BaseFileLock:
    """The system lets go of the lock when the process ends, however it ends."""
    digest = hashlib.sha256(canonical(address).encode()).hexdigest()[:20]
    # Not $TMPDIR, which can differ between two users, or between a shell and a service.
    folder = "/tmp" if os.name == "posix" else tempfile.gettempdir()
    path = Path(folder) / f"stokesd-{digest}.lock"
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except (Timeout, PermissionError):
        problem = f"{address} is in use by another stokesd"
        raise Unsupported(name, problem, "End that one with `stokesd shutdown`") from None
    return lock
