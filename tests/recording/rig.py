"""A rig whose processor has a memory, and a source that a test feeds by hand."""

import queue
from collections import deque
from typing import ClassVar

import numpy as np

from stokesd.daemon.acquisition import Product
from stokesd.drivers.kinds import Interrupted, RawFrame
from stokesd.protocol.strict import Strict
from tests.daemon.toy import Toy

SHAPE = (4, 8)


def frame(number):
    return np.random.default_rng(number).integers(1, 1000, SHAPE).astype(np.uint16)


class Processing(Strict):
    gain: float = 1.0
    rows: int = 4
    refuse_above: int = 60000
    endless: bool = False


class Summing:
    """`total` is the sum of the last three frames, less the calibration's background."""

    refused: ClassVar = {}

    def __init__(self, settings, calibration):
        self.settings, self.last = settings, deque(maxlen=3)
        self.lookback = None if settings.endless else 2
        self.background = calibration.arrays["background"] if calibration else 0

    def process(self, acquisition, wanted):
        if acquisition.data.max() > self.settings.refuse_above:
            raise ValueError("too bright")
        self.last.append(acquisition.data.astype(np.float32))
        total = (sum(self.last) - self.background) * self.settings.gain
        data = total[: self.settings.rows].astype(np.float32)
        meta = {"spacing_um": {"x": 5.0, "y": 2.0}}
        return [Product("total", data, ("y", "x"), "counts", meta)] if wanted else []


class Memory(Toy):
    name = "memory"
    products: ClassVar = {"raw": "", "total": ""}
    default_products = ("total",)
    Processing = Processing

    def processor(self, processing, format, calibration, threads):
        return Summing(processing, calibration)


class Fed:
    devices = ()

    def __init__(self, lossless=False):
        self.lossless, self.count, self._queue = lossless, 0, queue.Queue()

    def feed(self, count=1, lost=0):
        """Returns once the run has taken them. Frames are a tenth of a second apart."""
        for _ in range(count):
            self.count += lost
            self._queue.put(RawFrame(frame(self.count), 10**18 + self.count * 10**8, lost))
            self.count, lost = self.count + 1, 0
        self._queue.join()

    def frames(self, cancel):
        while not cancel.is_set():
            try:
                given = self._queue.get(timeout=0.01)
            except queue.Empty:
                continue
            try:
                yield given
            finally:
                self._queue.task_done()
        raise Interrupted
