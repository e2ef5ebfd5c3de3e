"""Moving bytes through an open VISA resource, in waits short enough to be interrupted.

pyvisa-py reads sockets 4 kB at a time and serial ports byte by byte, takes a closed peer for a
time-out and cannot set TCP_NODELAY. So its own socket or serial port is used where it has one.
"""

import os
import select
import socket
import struct
import sys
import time
from contextlib import suppress
from typing import Any, Protocol

import pyvisa
import serial
from pyvisa import VisaIOError, constants
from pyvisa.resources import MessageBasedResource, SerialInstrument

SLICE_S = 0.02
_DRAIN_S = 0.2


class Port(Protocol):
    """A lost connection is an `OSError` or a `VisaIOError`; a time-out moves 0 bytes."""

    def receive(self, into: memoryview, left_s: float, *, fill: bool) -> int:
        """With `fill`, the whole of `into` is known to be on its way."""

    def send(self, data: memoryview, left_s: float) -> int: ...

    def has_input(self) -> bool: ...

    def abandon_reply(self) -> None:
        """Make the device forget the reply that it owes, if the bus can."""

    def abandon_output(self) -> None:
        """Before closing: give up on what the device will not take."""


def port_of(resource: MessageBasedResource, timeout_s: float) -> Port:
    session = getattr(resource.visalib, "sessions", {}).get(resource.session)
    interface = getattr(session, "interface", None)
    if isinstance(interface, socket.socket):
        return _Socket(interface)
    if isinstance(interface, serial.SerialBase):
        return _Serial(interface, timeout_s)
    return _Visa(resource)


def close_resource(resource: MessageBasedResource) -> None:
    """PyVISA and pyvisa-py keep every session that they ever opened: 8 kB for each reconnection."""
    with suppress(OSError, pyvisa.Error):
        session = resource.session
        try:
            resource.close()
        finally:
            for table in "sessions", "_last_status_in_session", "_ignore_warning_in_session":
                getattr(resource.visalib, table, {}).pop(session, None)


class _Socket:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        # pyvisa-py opens without error where nothing listens.
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        connection.getpeername()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "win32":
            connection.settimeout(SLICE_S)
            self._fill = 0
        else:
            # With the kernel's own time-out, one call takes a whole block without the GIL.
            span = struct.pack("ll", 0, int(SLICE_S * 1e6))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, span)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, span)
            self._fill = int(socket.MSG_WAITALL)

    def receive(self, into: memoryview, left_s: float, *, fill: bool) -> int:
        try:
            count = self._socket.recv_into(into, 0, self._fill if fill else 0)
        except (BlockingIOError, TimeoutError):
            return 0
        if count == 0:
            raise ConnectionResetError("the device closed the connection")
        return count

    def send(self, data: memoryview, left_s: float) -> int:
        try:
            return self._socket.send(data)
        except (BlockingIOError, TimeoutError):
            return 0

    def has_input(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def abandon_reply(self) -> None:
        pass

    abandon_output = abandon_reply


class _Serial:
    def __init__(self, port: Any, timeout_s: float) -> None:
        self._port = port
        port.timeout = SLICE_S
        port.write_timeout = timeout_s
        port.exclusive = True  # Two programs on one port would read each other's replies.

    def receive(self, into: memoryview, left_s: float, *, fill: bool) -> int:
        data = self._port.read(len(into) if fill else min(self._port.in_waiting or 1, len(into)))
        into[: len(data)] = data
        return len(data)

    def send(self, data: memoryview, left_s: float) -> int:
        self._port.write(data)
        return len(data)

    def has_input(self) -> bool:
        return bool(self._port.in_waiting)

    def abandon_reply(self) -> None:
        pass

    def abandon_output(self) -> None:
        """With CTS low, as from a controller that is off, Linux would take 30 s to close."""
        deadline = time.monotonic() + _DRAIN_S
        while getattr(self._port, "out_waiting", 0):
            if time.monotonic() > deadline:
                self._port.reset_output_buffer()
                return
            time.sleep(SLICE_S)


class _Visa:
    """Any other bus or VISA library, through the public interface.

    A read that times out on USB, GPIB or VXI-11 aborts the transfer. It therefore gets all the
    time that is left, and an interruption takes effect only once it returns.
    """

    def __init__(self, resource: MessageBasedResource) -> None:
        self._resource = resource
        self._serial = resource if isinstance(resource, SerialInstrument) else None
        if self._serial:
            self._serial.end_input = constants.SerialTermination.none

    def receive(self, into: memoryview, left_s: float, *, fill: bool) -> int:
        resource, count = self._resource, len(into)
        if self._serial and not (count := min(count, self._serial.bytes_in_buffer)):
            time.sleep(SLICE_S / 10)
            return 0
        resource.timeout = max(left_s * 1e3, 1)
        if not self._serial:
            resource.read_termination = None if fill else "\n"
        try:
            with resource.ignore_warning(constants.StatusCode.success_max_count_read):
                data, _ = resource.visalib.read(resource.session, count)
        except VisaIOError as error:
            if error.error_code == constants.StatusCode.error_timeout:
                return 0
            raise
        into[: len(data)] = data
        return len(data)

    def send(self, data: memoryview, left_s: float) -> int:
        self._resource.timeout = max(left_s * 1e3, 1)
        return self._resource.write_raw(bytes(data))

    def has_input(self) -> bool:
        return bool(self._serial and self._serial.bytes_in_buffer)

    def abandon_reply(self) -> None:
        if not self._serial:
            self._resource.clear()

    def abandon_output(self) -> None:
        pass
