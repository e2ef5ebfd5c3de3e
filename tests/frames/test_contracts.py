"""Each driver of frames, scans and DAQ lines, and each in-process device, keeps its contract."""

import pytest

from stokesd.daemon.testing import contracts
from stokesd.sim.table import Table
from tests.frames.lab import SCOPES, TellingBench


def devices(*models):
    @pytest.fixture(params=models)
    def device(self, request, lab):
        if request.param in ("filter", "rotator"):
            lab.table = Table(TellingBench(), time_scale=100)
        return lab.device(request.param)

    return device


class TestDigitizers(contracts.FrameSourceContract):
    simulated = True
    device = devices("digitizer", "alazar", *SCOPES)


class TestCameras(contracts.CameraContract):
    simulated = True
    device = devices("camera", "socket_camera", "basler", "gentl")


class TestScanners(contracts.ScannerContract):
    simulated = True
    radius_mm = 0.1
    device = devices("scanner", "scpi_scanner", "nidaqmx_scanner")


class TestShutters(contracts.ShutterContract):
    simulated = True
    device = devices("shutter", "nidaqmx_shutter")


class TestFilter(contracts.FilterContract):
    simulated = True
    device = devices("filter")


class TestRotator(contracts.RotatorContract):
    simulated = True
    device = devices("rotator")


class TestSpectrometer(contracts.SpectrometerContract):
    simulated = True
    device = devices("spectrometer")
