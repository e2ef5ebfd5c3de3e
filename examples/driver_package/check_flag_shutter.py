"""The driver's tests: `pip install .`, then `pytest check_flag_shutter.py`."""

import pytest

from stokesd.daemon.testing.contracts import ShutterContract
from stokesd.sim.wire.device import WireDevice


class FlagSimulator(WireDevice):
    driver = "flag"
    terminator = b"\n"

    def power_on(self):
        self.table.shutter.move(0.0)

    def answer(self, request):
        if request == b"ID":
            return b"FLAG SIM\n"
        if request in (b"OPEN", b"SHUT"):
            self.table.shutter.move(float(request == b"OPEN"))
        return b"open\n" if self.table.shutter.value else b"shut\n"


class TestFlagShutter(ShutterContract):
    simulated = True

    @pytest.fixture
    def device(self, stokesd_device):
        return stokesd_device(FlagSimulator).driver
