"""One small protocol per kind of device. Simulators may import this, and nothing else of ours."""

from stokesd.drivers.kinds.device import Device, Identity, Kind, Pingable, Settings, pause
from stokesd.drivers.kinds.errors import (
    BadReply,
    DeviceDisconnected,
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    EndOfData,
    Interrupted,
    Unsupported,
)
from stokesd.drivers.kinds.frames import (
    Camera,
    FrameFormat,
    FrameSource,
    RawFrame,
    ensure_can_expose,
)
from stokesd.drivers.kinds.optics import Filter, Rotator, Shutter
from stokesd.drivers.kinds.scanner import GatedSource, Scan, Scanner
from stokesd.drivers.kinds.spectrometer import Spectrometer

__all__ = [
    "BadReply",
    "Camera",
    "Device",
    "DeviceDisconnected",
    "DeviceError",
    "DeviceFault",
    "DeviceTimeout",
    "EndOfData",
    "Filter",
    "FrameFormat",
    "FrameSource",
    "GatedSource",
    "Identity",
    "Interrupted",
    "Kind",
    "Pingable",
    "RawFrame",
    "Rotator",
    "Scan",
    "Scanner",
    "Settings",
    "Shutter",
    "Spectrometer",
    "Unsupported",
    "ensure_can_expose",
    "pause",
]
