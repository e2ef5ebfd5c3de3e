"""A driver wired to its simulator, and one checked action for each kind."""

import math
import sys
from contextlib import contextmanager
from functools import partial
from threading import Event

import numpy as np
import pytest

from stokesd.daemon.testing.wired import PATIENT_S, WiredDevice, make_driver
from stokesd.drivers.kinds import FrameFormat
from stokesd.sim.table import Table
from stokesd.sim.wire.catalog import SIMULATORS

NEVER = Event()
FILTERS = ["kurios", "varispec", "fw102c"]
ROTATORS = ["elliptec", "apt", "kdc101", "esp301"]
ALL = [*FILTERS, *ROTATORS, "sc10", "wasatch", "ocean"]
POSIX = sys.platform != "win32"
needs_terminal = pytest.mark.skipif(not POSIX, reason="Windows has no pseudo-terminals")


class ExposureMeter:
    """Every pixel counts the exposure's microseconds."""

    format = FrameFormat((2, 2048), "<u2")
    frame_rate_hz = 10.0

    def frame(self, view):
        return np.full(self.format.shape, min(round(view.exposure_s * 1e6), 16383), np.uint16)


class Wired(WiredDevice):
    def __init__(self, simulator, *, time_scale=200, options=None, **settings):
        model = partial(SIMULATORS[simulator], **options or {})
        super().__init__(model, table=Table(ExposureMeter(), time_scale), **settings)
        self.settings = self.driver._settings

    def another(self, name, **settings):
        return make_driver(name, {**self.config, **settings})

    def open(self):
        self.identity = self.driver.open(NEVER)
        return self

    @contextmanager
    def impatient(self, timeout_s=0.1):
        """A short time-out only where one is expected, so that a busy machine fails no test."""
        vars(self.settings)["timeout_s"] = timeout_s
        try:
            yield
        finally:
            vars(self.settings)["timeout_s"] = PATIENT_S

    def overhear(self):
        """The list to which the simulator adds each request from now on."""
        requests, answer = [], self.simulator.answer
        self.simulator.answer = lambda request: requests.append(request) or answer(request)
        return requests

    def replace_reply(self, request, reply):
        answer = self.simulator.answer

        def replaced(heard):
            usual = answer(heard)
            return reply if heard == request else usual

        self.simulator.answer = replaced

    def act(self, step, cancel=NEVER, check=True):
        """Go to the state numbered `step`. What the driver reports must be so on the table."""
        driver, table = self.driver, self.table
        match driver.kind:
            case "filter":
                wanted = 450.0 + 50 * (step % 6)
                seen = [driver.tune(wanted, cancel), table.wavelength_nm.value]
            case "rotator":
                wanted = 1.0 + step % 6
                seen = [
                    driver.move_to(wanted, cancel),
                    math.remainder(table.rotator_deg.value, 360),
                ]
            case "shutter":
                wanted = step % 2
                driver.pass_beam(cancel) if wanted else driver.block_beam()
                seen = [table.shutter.value]
            case "spectrometer":
                wanted = 10 + step % 6
                seen = [driver.set_exposure(wanted / 1e6, cancel) * 1e6]
                seen.append(self.simulator.registers["tint"] / 100)
            case "camera":
                wanted = 10 + step % 6
                seen = [driver.set_exposure(wanted / 1e6) * 1e6, driver.snap(cancel).data[0, 0]]
        assert not check or seen == pytest.approx([wanted] * len(seen), abs=0.02)
