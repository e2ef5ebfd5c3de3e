"""All of a rig's devices, simulated on the wire, and the configuration that points at them."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from stokesd.daemon.config import FRAME_KINDS, SIMULATED, overlaid, parse_config
from stokesd.daemon.control import ControlServer
from stokesd.daemon.devices import SIMULATED_CALIBRATION
from stokesd.daemon.network import Network
from stokesd.daemon.ports import Command
from stokesd.daemon.rigs import find_rig
from stokesd.daemon.wire_config import ensure_replaceable, write_sealed
from stokesd.drivers.kinds import Kind
from stokesd.drivers.registry import find_driver
from stokesd.protocol.strict import Strict, suggestion, validate
from stokesd.sim.bench import View
from stokesd.sim.table import Table
from stokesd.sim.wire.catalog import SIMULATORS
from stokesd.sim.wire.server import WireServer

NONE = "none"
DEFAULT_MODELS = {
    Kind.CAMERA: "socket_camera",
    Kind.DIGITIZER: "scpi_digitizer",
    Kind.FILTER: "kurios",
    Kind.ROTATOR: "elliptec",
    Kind.SCANNER: "scpi_scanner",
    Kind.SHUTTER: "sc10",
    Kind.SPECTROMETER: "wasatch",
}


class _Injection(Strict):
    device: str
    fault: str
    at: int = 0
    count: int | None = 1
    duration_s: float = 1.0


class _Clearing(Strict):
    device: str | None = None


class _Changes(Strict):
    values: dict[str, Any] = Field(min_length=1)


class WireRig:
    """Serves from construction until `close`. Keep it out of the daemon's own process.

    `models` maps device names to simulators, in place of the defaults or beside them; `"none"`
    leaves a device out. `overrides` are values of the configuration, by dotted key.
    """

    def __init__(
        self,
        rig: str,
        *,
        models: Mapping[str, str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        time_scale: float = 1.0,
        terminal: bool = False,
    ) -> None:
        self.rig = find_rig(rig)
        template = tomllib.loads(self.rig.template())
        demo = template.pop("devices")
        values = overlaid(template, overrides or {})
        self._simulation = values.pop("simulation", {})
        time_scale = values.pop("time_scale", time_scale)
        self.table = Table(self.rig.bench(self.simulation), time_scale)
        chosen = self._chosen(demo, models or {})
        self.table.bench.frame(View())  # The first frame of a bench can outlast a time-out.
        self.servers: dict[str, WireServer] = {}
        with ExitStack() as opened:
            for name, model in chosen.items():
                server = WireServer(SIMULATORS[model](name, self.table), terminal=terminal)
                self.servers[name] = opened.enter_context(server)
            devices = {name: server.config for name, server in self.servers.items()}
            given = values.pop("devices", {})
            for name, table in given.items():
                devices[self._known(name)] |= table
            self.values: dict[str, Any] = {**values, "devices": devices}
            """The configuration's tables."""
            self._config = parse_config(self.values, Path.cwd())
            self.control = self._listen(opened)
            """The endpoint at which it takes commands from other processes."""
            self._opened = opened.pop_all()

    @property
    def simulation(self) -> BaseModel:
        return validate(self.rig.Simulation, self._simulation, "simulation")

    def write_config(self, path: Path) -> None:
        """With the bench's calibration beside it. A lab's own file is never overwritten."""
        ensure_replaceable(path)
        values, table = self.values, self._config.calibration
        if table.automatic and not table.file:
            calibration = self.rig.calibrate_bench(self.simulation, self._config.processing)
            if calibration is not None:
                beside = path.with_name(path.stem + SIMULATED_CALIBRATION)
                calibration.save(beside)
                values = overlaid(values, {"calibration.file": beside.name})
        write_sealed(path, values, self.control)

    def inject(self, device: str, fault: str, **when: Any) -> None:
        """`when` takes `at`, `count` and `duration_s`, as `Faults.inject` does."""
        self.table.faults.inject(self._known(device), fault, **when)

    def clear(self, device: str | None = None) -> None:
        self.table.faults.clear(device and self._known(device))

    def set(self, values: Mapping[str, Any]) -> None:
        """Change keys of `[simulation]`, such as the sample, between two frames."""
        changes = {key.removeprefix("simulation."): value for key, value in values.items()}
        simulation = overlaid(self._simulation, changes)
        bench = self.rig.bench(validate(self.rig.Simulation, simulation, "simulation"))
        old = self.table.bench
        if (bench.format, bench.frame_rate_hz) != (old.format, old.frame_rate_hz):
            raise ValueError("simulation: the format and rate of frames are fixed until a restart")
        bench.frame(View())
        self._simulation, self.table.bench = simulation, bench

    def status(self) -> dict[str, Any]:
        """Where everything really is."""
        view = self.table.view(0, 0.0)
        return {
            "devices": {name: server.resource for name, server in self.servers.items()},
            **{key: getattr(view, key) for key in ("time_s", "rotator_deg", "wavelength_nm")},
            "beam": view.beam,
            "struck": [f"{device} {fault}" for device, fault in self.table.faults.struck],
        }

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _chosen(self, demo: Mapping[str, Any], models: Mapping[str, str]) -> dict[str, str]:
        kinds = {n: Kind(t.get("kind", n)) for n, t in demo.items() if t["driver"] == SIMULATED}
        if Kind.DIGITIZER in kinds.values():
            # An oscilloscope takes a scan of its own for each frame, which is slow: so on request.
            kinds = {name: kind for name, kind in kinds.items() if kind == Kind.DIGITIZER}
        chosen = {name: DEFAULT_MODELS[kind] for name, kind in kinds.items()}
        for name, given in models.items():
            model = given.lower()
            if model == NONE:
                if chosen.pop(name, None) is None and name not in {*demo, *Kind}:
                    raise ValueError(f"no device {name!r}; {suggestion(name, chosen)}")
                continue
            if model not in SIMULATORS:
                raise ValueError(f"no simulator {given!r}; {suggestion(model, SIMULATORS)}")
            driver = find_driver(SIMULATORS[model](name, self.table).driver)
            assert driver
            rivals = FRAME_KINDS if driver.kind in FRAME_KINDS else (driver.kind,)
            chosen = {other: m for other, m in chosen.items() if kinds[other] not in rivals}
            chosen[name], kinds[name] = model, driver.kind
        if not any(kinds[name] in FRAME_KINDS for name in chosen):
            raise ValueError("a rig needs a digitizer or a camera")
        return chosen

    def _known(self, device: str) -> str:
        if device not in self.servers:
            raise ValueError(f"no device {device!r}; {suggestion(device, self.servers)}")
        return device

    def _listen(self, opened: ExitStack) -> str:
        network = Network(None)
        opened.callback(network.close)
        server = ControlServer(network, "tcp://127.0.0.1:*")
        opened.callback(server.close)
        opened.callback(server.drain)

        def command(args: type[BaseModel], action: Callable[..., None]) -> Command:
            def run(given: BaseModel) -> dict[str, Any]:
                action(**dict(given))
                return self.status()

            return Command(args=args, run=run)

        server.start(
            {
                "fault": command(_Injection, self.inject),
                "clear": command(_Clearing, self.clear),
                "set": command(_Changes, self.set),
                "status": command(Strict, lambda: None),
            }
        )
        return server.endpoint
