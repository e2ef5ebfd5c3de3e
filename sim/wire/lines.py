"""The cable between a simulator and its driver: a loopback socket or a pseudo-terminal."""

import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Protocol


class Line(Protocol):
    """Nothing here blocks: `receive` and `send` are called once `select` allows."""

    resource: str

    def readable(self) -> list[int]:
        """The descriptors to wait on."""

    def writable(self) -> list[int]:
        """Empty while no host is connected."""

    def receive(self, ready: list[int]) -> bytes | None:
        """What has arrived; None when the host has changed."""

    def send(self, data: memoryview) -> int: ...

    def unplug(self) -> None: ...

    def plug(self) -> None: ...

    def close(self) -> None: ...


class SocketLine:
    """Serves one host at a time; a new connection takes over from the last."""

    def __init__(self, port: int = 0) -> None:
        self._listener = socket.create_server(("127.0.0.1", port))
        self._host: socket.socket | None = None
        self._plugged = True
        self.port: int = self._listener.getsockname()[1]
        self.resource = f"TCPIP::127.0.0.1::{self.port}::SOCKET"

    def readable(self) -> list[int]:
        return [self._listener.fileno(), *self.writable()]

    def writable(self) -> list[int]:
        return [self._host.fileno()] if self._host else []

    def receive(self, ready: list[int]) -> bytes | None:
        # The old host is heard out first: its last words may be a command to stop.
        if self._host and self._host.fileno() in ready:
            try:
                if data := self._host.recv(1 << 16):
                    return data
            except BlockingIOError:
                return b""
            except OSError:
                pass
            self._hang_up()
            return None
        if self._listener.fileno() not in ready:
            return b""
        self._hang_up()
        self._host, _ = self._listener.accept()
        self._host.setblocking(False)
        self._host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self._plugged:
            self._hang_up()
        return None

    def send(self, data: memoryview) -> int:
        assert self._host
        return self._host.send(data)

    def unplug(self) -> None:
        # The listener stays, so that nobody else can take the port in the meantime.
        self._plugged = False
        self._hang_up()

    def plug(self) -> None:
        self._plugged = True

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _hang_up(self) -> None:
        if self._host:
            self._host.close()
            self._host = None


class TerminalLine:
    """A pseudo-terminal behind a link whose path outlasts unplugging, like a udev name."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise ValueError("Windows has no pseudo-terminals; serve on a socket")
        self.path = Path(tempfile.mkdtemp(prefix="stokesd-")) / "tty"
        self.resource = f"ASRL{self.path}::INSTR"
        self._ends: tuple[int, ...] = ()
        self.plug()

    def readable(self) -> list[int]:
        return list(self._ends[:1])

    writable = readable

    def receive(self, ready: list[int]) -> bytes | None:
        return os.read(self._ends[0], 1 << 16) if self._ends and self._ends[0] in ready else b""

    def send(self, data: memoryview) -> int:
        return os.write(self._ends[0], data)

    def unplug(self) -> None:
        self.path.unlink(missing_ok=True)
        ends, self._ends = self._ends, ()
        for end in ends:
            os.close(end)

    def plug(self) -> None:
        import tty

        # Holding the host's end open too keeps reads from failing between two hosts.
        self._ends = ours, hosts = os.openpty()
        tty.setraw(hosts)
        os.set_blocking(ours, False)
        self.path.symlink_to(os.ttyname(hosts))

    def close(self) -> None:
        self.unplug()
        shutil.rmtree(self.path.parent, ignore_errors=True)
