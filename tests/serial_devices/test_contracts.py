"""Each driver against its kind's contract, on a socket and on a pseudo-terminal."""

import pytest

from stokesd.daemon.testing import contracts
from stokesd.sim.steering import steering
from stokesd.sim.table import Table
from tests.serial_devices.bench import FILTERS, ROTATORS, needs_terminal


def devices(*simulators):
    @pytest.fixture(params=simulators)
    def device(self, request, wire, line):
        driver = wire(request.param, terminal=line == "terminal").driver
        return steering(driver, Table()) if line == "steering" else driver

    return device


@pytest.fixture(params=["steering", pytest.param("terminal", marks=needs_terminal)])
def line(request):
    """The socket is tested through the wrapper of mixed rigs, which must keep the contract too."""
    return request.param


class TestFilters(contracts.FilterContract):
    simulated = True
    device = devices(*FILTERS)


class TestRotators(contracts.RotatorContract):
    simulated = True
    device = devices(*ROTATORS)


class TestShutter(contracts.ShutterContract):
    simulated = True
    device = devices("sc10")


class TestSpectrometerPort(contracts.SpectrometerContract):
    simulated = True
    device = devices("wasatch")


class TestSpectrometerAsCamera(contracts.CameraContract):
    simulated = True
    device = devices("ocean")
