"""The pytest plugin. It is loaded in every test run, so its fixtures import what they need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from stokesd.daemon.testing import HARDWARE_OPTION, NEEDS_OPT_IN

if TYPE_CHECKING:
    from stokesd.daemon.testing.rig import SimulatedRig
    from stokesd.daemon.testing.wired import WiredDevice

pytest.register_assert_rewrite("stokesd.daemon.testing.contracts")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("stokesd").addoption(
        HARDWARE_OPTION,
        type=Path,
        metavar="RIG.toml",
        help="let tests move the real devices of this configuration",
    )


def pytest_configure(config: pytest.Config) -> None:
    if (path := config.getoption(HARDWARE_OPTION)) and not path.is_file():
        raise pytest.UsageError(f"{HARDWARE_OPTION}: there is no file {path}")


@pytest.fixture
def stokesd_hardware(request: pytest.FixtureRequest) -> dict[str, dict[str, Any]]:
    """The `[devices]` tables of the real rig, by name. Skips the test without the opt-in."""
    from stokesd.daemon.config_file import read_toml

    path = request.config.getoption(HARDWARE_OPTION)
    if path is None:
        pytest.skip(NEEDS_OPT_IN)
    devices: dict[str, dict[str, Any]] = read_toml(path).get("devices", {})
    return devices


@pytest.fixture
def stokesd_rig(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., SimulatedRig]]:
    """Starts daemons on simulated rigs; takes the arguments of `SimulatedRig`.

    `hardware` names devices to take from the real rig, and skips the test without the opt-in.
    """
    from stokesd.daemon.testing.rig import SimulatedRig

    def start(*args: Any, hardware: Sequence[str] = (), **options: Any) -> SimulatedRig:
        tables = request.getfixturevalue("stokesd_hardware") if hardware else {}
        if missing := [name for name in hardware if name not in tables]:
            pytest.fail(f"the real rig has no device {missing[0]!r}, only {', '.join(tables)}")
        for name in hardware:
            if str(tables[name].get("driver")).lower() == "simulated":
                pytest.fail(f"{name} is simulated in the real rig's configuration")
        real = {name: tables[name] for name in hardware}
        folder = tmp_path_factory.mktemp("stokesd")
        return rigs.enter_context(closing(SimulatedRig(*args, folder=folder, real=real, **options)))

    with ExitStack() as rigs:
        yield start


@pytest.fixture
def stokesd_device() -> Iterator[Callable[..., WiredDevice]]:
    """Wires drivers to simulators, with no daemon; takes the arguments of `WiredDevice`."""
    from stokesd.daemon.testing.wired import WiredDevice

    with ExitStack() as wired:
        yield lambda *args, **options: wired.enter_context(closing(WiredDevice(*args, **options)))
