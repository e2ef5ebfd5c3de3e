"""What every device must do."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from typing import Any, ClassVar

import pytest

from stokesd.daemon.config_file import read_toml
from stokesd.daemon.device_lock import address_of, canonical, lock_device
from stokesd.daemon.testing import HARDWARE_OPTION, NEEDS_OPT_IN
from stokesd.daemon.testing.wired import make_driver
from stokesd.drivers.kinds import Device, DeviceError, Identity

NEVER = Event()
CANCELLED = Event()
CANCELLED.set()


@contextmanager
def _held(config_file: Path) -> Iterator[None]:
    """Locks every real device of the rig, since a test's own fixture may make any of them."""
    wanted = {}
    for name, table in read_toml(config_file).get("devices", {}).items():
        if str(table.get("driver")).lower() in ("simulated", "replay"):
            continue
        if at := address_of(make_driver(name, table), SimpleNamespace(**table)):
            wanted[canonical(at)] = name, at
    with ExitStack() as locks:
        for name, address in wanted.values():
            locks.callback(lock_device(name, address).release)
        yield


class DeviceContract:
    simulated: ClassVar[bool] = False
    """Say so if `device` is no hardware. The tests move stages, open shutters and drive galvos."""
    protocol: ClassVar[type]

    def use(self, device: Any) -> None:
        """Do something that needs the device to work."""
        raise NotImplementedError

    @pytest.fixture(autouse=True)
    def _opted_in(self, request: pytest.FixtureRequest) -> Iterator[None]:
        path = request.config.getoption(HARDWARE_OPTION, None)
        if not (self.simulated or path):
            pytest.skip(NEEDS_OPT_IN)
        with nullcontext() if self.simulated else _held(path):
            yield

    @pytest.fixture
    def identity(self, device: Device) -> Iterator[Identity]:
        try:
            identity = device.open(NEVER)
            assert identity.simulated or not self.simulated, f"{identity} is not a simulator"
            yield identity
        finally:
            device.close()

    @pytest.fixture
    def opened(self, device: Device, identity: Identity) -> Device:
        return device

    def test_says_what_it_is(self, opened: Device, identity: Identity) -> None:
        assert isinstance(opened, self.protocol)
        assert identity.vendor
        assert identity.model
        json.dumps(asdict(identity), allow_nan=False)

    def test_can_be_closed_twice_and_opened_again(self, opened: Device, identity: Identity) -> None:
        opened.close()
        opened.close()
        again = opened.open(NEVER)
        assert (again.model, again.serial) == (identity.model, identity.serial)
        self.use(opened)

    def test_use_after_closing_is_an_error_that_names_it(self, opened: Device) -> None:
        opened.close()
        with pytest.raises(DeviceError) as raised:
            self.use(opened)
        assert raised.value.device == opened.name
