"""Each real device of a configuration against the contract of its kind.

pytest --pyargs stokesd.daemon.testing.hardware --stokesd-hardware=RIG.toml
"""

from typing import ClassVar

import pytest

from stokesd.daemon.config import DeviceConfig, load_config
from stokesd.daemon.testing import HARDWARE_OPTION, NEEDS_OPT_IN, contracts
from stokesd.drivers.kinds import Device, Kind


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    assert metafunc.cls
    path, kind = metafunc.config.getoption(HARDWARE_OPTION), metafunc.cls.kind
    devices = load_config(path).devices if path else {}
    cases = [
        pytest.param(name, entry, id=name)
        for name, entry in devices.items()
        if entry.kind == kind and entry.driver
    ]
    absent = pytest.mark.skip(reason=f"the rig has no real {kind}" if path else NEEDS_OPT_IN)
    metafunc.parametrize(
        ("name", "entry"), cases or [pytest.param("", None, id="none", marks=absent)]
    )


class _Configured:
    kind: ClassVar[Kind]

    @pytest.fixture
    def device(self, name: str, entry: DeviceConfig) -> Device:
        assert entry.driver
        return entry.driver(name, entry.settings)


class TestCamera(_Configured, contracts.CameraContract):
    kind = Kind.CAMERA


class TestDigitizer(_Configured, contracts.FrameSourceContract):
    kind = Kind.DIGITIZER


class TestFilter(_Configured, contracts.FilterContract):
    kind = Kind.FILTER


class TestRotator(_Configured, contracts.RotatorContract):
    kind = Kind.ROTATOR


class TestScanner(_Configured, contracts.ScannerContract):
    kind = Kind.SCANNER


class TestShutter(_Configured, contracts.ShutterContract):
    kind = Kind.SHUTTER


class TestSpectrometer(_Configured, contracts.SpectrometerContract):
    kind = Kind.SPECTROMETER
