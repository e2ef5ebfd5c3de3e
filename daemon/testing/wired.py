"""One driver, wired to a simulator of its device."""

from collections.abc import Callable, Mapping
from typing import Any

from stokesd.drivers.registry import driver_names, find_driver
from stokesd.protocol.strict import suggestion, validate
from stokesd.sim.table import Table
from stokesd.sim.wire.catalog import SIMULATORS
from stokesd.sim.wire.device import WireDevice
from stokesd.sim.wire.server import WireServer

Model = str | Callable[[str, Table], WireDevice]
"""The name of a shipped simulator, or a simulator class."""

PATIENT_S = 20.0
"""The default time-out in tests, where a busy machine must not pass for a silent device."""


def serve(model: Model, name: str, table: Table, *, terminal: bool = False) -> WireServer:
    if isinstance(model, str) and model not in SIMULATORS:
        raise ValueError(f"no simulator {model!r}; {suggestion(model, SIMULATORS)}")
    simulator = SIMULATORS[model] if isinstance(model, str) else model
    return WireServer(simulator(name, table), terminal=terminal)


def make_driver(name: str, config: Mapping[str, Any]) -> Any:
    """The unopened driver that a `[devices.<name>]` table describes."""
    values = dict(config)
    driver_name = str(values.pop("driver", "")).lower()
    if driver_name == "simulated":
        raise ValueError(f'devices.{name} has driver = "simulated"; this needs its real driver')
    if (driver := find_driver(driver_name)) is None:
        raise ValueError(f"no driver {driver_name!r}; {suggestion(driver_name, driver_names())}")
    return driver(name, validate(driver.Settings, values, f"devices.{name}"))


class WiredDevice:
    """`driver` is not yet open. Further keywords are its settings."""

    def __init__(
        self, model: Model, *, table: Table | None = None, terminal: bool = False, **settings: Any
    ) -> None:
        self.table = table or Table(time_scale=100)
        self.server = serve(model, "device", self.table, terminal=terminal)
        self.simulator: Any = self.server.device
        self.config = {"timeout_s": PATIENT_S, **self.server.config, **settings}
        try:
            self.driver = make_driver(self.simulator.name, self.config)
        except BaseException:
            self.server.close()
            raise

    def inject(self, fault: str, **when: Any) -> None:
        """`when` takes `at`, `count` and `duration_s`, as `Faults.inject` does."""
        self.table.faults.inject(self.simulator.name, fault, **when)

    def close(self) -> None:
        self.table.faults.clear(self.simulator.name)
        self.driver.close()
        self.server.close()
