"""One suite of pytest tests for each kind of device.

Subclass one as `TestSomething`, with a fixture `device` that gives an unopened driver. It is
skipped unless the class says `simulated = True` or pytest runs with `--stokesd-hardware`.
"""

from stokesd.daemon.testing.contracts.device import DeviceContract
from stokesd.daemon.testing.contracts.frames import CameraContract, FrameSourceContract
from stokesd.daemon.testing.contracts.optics import (
    FilterContract,
    RotatorContract,
    ShutterContract,
    SpectrometerContract,
)
from stokesd.daemon.testing.contracts.scanner import ScannerContract

__all__ = [
    "CameraContract",
    "DeviceContract",
    "FilterContract",
    "FrameSourceContract",
    "RotatorContract",
    "ScannerContract",
    "ShutterContract",
    "SpectrometerContract",
]
