"""What outlives a process: the wire format, commands, the client and file formats."""

from stokesd.protocol.calibration import Calibration
from stokesd.protocol.client import Client
from stokesd.protocol.commands import Status
from stokesd.protocol.errors import CommandError, ProtocolError
from stokesd.protocol.events import Counters, Event, Fault, Heartbeat, Notice, RunEnd, RunStart
from stokesd.protocol.frames import Frame, Header
from stokesd.protocol.recording import open_recording
from stokesd.protocol.sweep import Sweep

__all__ = [
    "Calibration",
    "Client",
    "CommandError",
    "Counters",
    "Event",
    "Fault",
    "Frame",
    "Header",
    "Heartbeat",
    "Notice",
    "ProtocolError",
    "RunEnd",
    "RunStart",
    "Status",
    "Sweep",
    "open_recording",
]
