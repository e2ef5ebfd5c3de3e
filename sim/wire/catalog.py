"""The wire-level simulators by name. One named after a driver is that driver's usual device."""

from collections.abc import Callable
from functools import partial

from stokesd.sim.table import Table
from stokesd.sim.wire.apt import AptSimulator
from stokesd.sim.wire.camera import Camera
from stokesd.sim.wire.device import WireDevice
from stokesd.sim.wire.echoing import Fw102cSimulator, Sc10Simulator
from stokesd.sim.wire.elliptec import ElliptecSimulator
from stokesd.sim.wire.esp301 import Esp301Simulator
from stokesd.sim.wire.kurios import KuriosSimulator
from stokesd.sim.wire.ocean import OceanSimulator
from stokesd.sim.wire.oscilloscope import Infiniium, InfiniiVision, InfiniiVision2000
from stokesd.sim.wire.varispec import VariSpecSimulator
from stokesd.sim.wire.wasatch import WasatchSimulator
from stokesd.sim.wire.waveform_generator import WaveformGenerator

SIMULATORS: dict[str, Callable[[str, Table], WireDevice]] = {
    "apt": AptSimulator,
    "elliptec": ElliptecSimulator,
    "esp301": Esp301Simulator,
    "fw102c": Fw102cSimulator,
    "kdc101": partial(AptSimulator, model="KDC101"),
    "kurios": KuriosSimulator,
    "ocean": OceanSimulator,
    "sc10": Sc10Simulator,
    "varispec": VariSpecSimulator,
    "scpi_digitizer": InfiniiVision,
    "infiniivision_2000": InfiniiVision2000,
    "infiniium": Infiniium,
    "scpi_scanner": WaveformGenerator,
    "socket_camera": Camera,
    "wasatch": WasatchSimulator,
}
