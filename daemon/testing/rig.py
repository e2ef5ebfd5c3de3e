"""A daemon on a simulated rig, inside the test's own process, so that the truth is at hand."""

import time
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.daemon.rigs import find_rig
from stokesd.daemon.testing.wired import PATIENT_S, Model, serve
from stokesd.drivers.visa_driver import became_true
from stokesd.protocol import Client, Fault, RunEnd
from stokesd.protocol.recording import Recording, open_recording
from stokesd.protocol.strict import suggestion, validate
from stokesd.sim.table import Table

_FREE_PORT = "tcp://127.0.0.1:*"


@dataclass(frozen=True)
class RecordedRun:
    end: RunEnd
    faults: list[Fault]
    recording: Recording


class SimulatedRig:
    """The rig as `stokesd init` configures it, idle and on free ports, with a client.

    `settings` are values by dotted key; `"devices.scanner": None` leaves that device out.
    `wire` maps device names to simulators: those devices get their real drivers, and the others
    are simulated in process. `real` holds the `[devices]` tables of real hardware, whose read-back
    steers the simulated table.
    """

    def __init__(
        self,
        rig: str,
        settings: Mapping[str, Any] | None = None,
        *,
        folder: Path,
        wire: Mapping[str, Model] | None = None,
        real: Mapping[str, Mapping[str, Any]] | None = None,
        time_scale: float = 1.0,
        timeout_s: float = 120.0,
    ) -> None:
        kind, wire, settings = find_rig(rig), wire or {}, settings or {}
        self.timeout_s = timeout_s
        values = tomllib.loads(kind.template())
        values |= {"stream": _FREE_PORT, "control": _FREE_PORT, "time_scale": time_scale}
        chosen = overlaid(values, settings)
        simulation = validate(kind.Simulation, chosen.get("simulation", {}), "simulation")
        self.table = Table(kind.bench(simulation), chosen["time_scale"])
        """Where every part really is, and the faults in store."""
        with ExitStack() as opened:
            self.servers = {
                name: opened.enter_context(serve(model, name, self.table))
                for name, model in wire.items()
            }
            for name, server in self.servers.items():
                values["devices"][name] = {"timeout_s": PATIENT_S, **server.config}
            values["devices"] |= {name: dict(table) for name, table in (real or {}).items()}
            values = overlaid(values, settings)
            values["devices"] = {name: table for name, table in values["devices"].items() if table}
            config = parse_config(values, folder)
            self.host = Host(config, table=self.table, on_table=list(wire))
            opened.callback(self.host.close)
            opened.callback(self.table.faults.clear)
            self.host.open()
            self.control = self.host.control.endpoint
            """Where the code under test finds the daemon."""
            self.client = opened.enter_context(Client(control=self.control, timeout_s=timeout_s))
            self._opened = opened.pop_all()

    @property
    def bench(self) -> Any:
        """The optics, with the ground truth of the sample."""
        return self.table.bench

    def inject(self, device: str, fault: str, **when: Any) -> None:
        """`when` takes `at`, `count` and `duration_s`, as `Faults.inject` does."""
        names = self.host.config.devices
        if device not in names:
            raise ValueError(f"no device {device!r}; {suggestion(device, names)}")
        if names[device].driver and device not in self.servers:
            raise ValueError(f"{device} is not simulated, so no fault can be injected into it")
        self.table.faults.inject(device, fault, **when)

    def record(self, *products: str, frames: int | None = None) -> RecordedRun:
        """One whole run, recorded, since live view may skip frames. A sweep ends by itself."""
        deadline, faults = time.monotonic() + self.timeout_s, []
        with self.client.events() as events:
            self.host.recorder.arm(products or None)
            try:
                self.client.start(frames)
            except BaseException:
                self.host.recorder.disarm()
                raise
            while not isinstance(event := events.receive(), RunEnd):
                faults += [event] if isinstance(event, Fault) else []
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the run did not end within {self.timeout_s:g} s")
        if not became_true(lambda: self._recorder["state"] == "idle", self.timeout_s, Event()):
            raise TimeoutError(f"the recording was not closed within {self.timeout_s:g} s")
        return RecordedRun(event, faults, open_recording(Path(self._recorder["path"])))

    def close(self) -> None:
        self._opened.close()

    @property
    def _recorder(self) -> Any:
        return self.host.recorder.status()["recording"]
