"""A rig whose frames and products are trivial to predict, and whose processing can be held up."""

import threading
import time
from typing import ClassVar

import numpy as np

from stokesd.daemon.acquisition import Product
from stokesd.daemon.rig import Rig
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.protocol.strict import Strict
from tests.waiting import until


class Processing(Strict):
    gain: float = 1.0
    offset: float = 0.0
    fail_at: int = -1
    slow_at: int = -1
    lookback: int = 0


class Acquiring(Strict):
    lines: int = 1


class Simulation(Strict):
    rate_hz: float = 200.0
    width: int = 8


class Bench:
    def __init__(self, simulation):
        self.format = FrameFormat((4, simulation.width), "<u2", (0, 60000))
        self.frame_rate_hz = simulation.rate_hz

    def frame(self, view):
        return np.full(self.format.shape, view.index % 50000, np.uint16)


class Processor:
    refused: ClassVar = {"impossible": "this rig has one input state"}

    def __init__(self, rig, settings):
        self.rig, self.settings, self.lookback = rig, settings, settings.lookback

    def process(self, acquisition, wanted):
        assert self.rig.gate.wait(60)
        if acquisition.seq == self.settings.slow_at:
            time.sleep(0.2)
            until(lambda: self.lookback or acquisition.seq + 1 in self.rig.order)
        self.rig.asked.append(wanted)
        self.rig.order.append(acquisition.seq)
        if acquisition.seq == self.settings.fail_at:
            raise ValueError("a bad frame")
        data = acquisition.data.astype(np.float32)
        values = {"scaled": data * self.settings.gain, "shifted": data + self.settings.offset}
        return [Product(name, values[name], ("y", "x")) for name in sorted(wanted)]


class Toy(Rig):
    name = "toy"
    products: ClassVar = {"raw": "", "scaled": "", "shifted": "", "impossible": ""}
    default_products = ("scaled", "impossible")
    kinds = frozenset(Kind)
    Processing, Acquiring, Simulation = Processing, Acquiring, Simulation

    def __init__(self):
        self.gate, self.asked, self.order = threading.Event(), [], []
        self.gate.set()

    def raw_dims(self, format):
        return ("y", "x")

    def processor(self, processing, format, calibration, threads):
        if processing.gain < 0:
            raise ValueError("processing.gain: must not be negative")
        return Processor(self, processing)

    def bench(self, simulation):
        return Bench(simulation)
