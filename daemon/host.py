"""The running daemon, as its commands, rigs and services see it."""

import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

from stokesd.daemon.acquisition import Setup
from stokesd.daemon.calibration_table import follow_replay, load_calibration
from stokesd.daemon.changes import Changes
from stokesd.daemon.config import Config
from stokesd.daemon.control import ControlServer
from stokesd.daemon.core_commands import core_commands
from stokesd.daemon.devices import Devices
from stokesd.daemon.moves import Moves
from stokesd.daemon.network import Network
from stokesd.daemon.pausable import Pausable
from stokesd.daemon.ports import Service, Source, Tap
from stokesd.daemon.publisher import Publisher
from stokesd.daemon.recording.service import Recorder
from stokesd.daemon.rigs import find_rig
from stokesd.daemon.run import Run
from stokesd.daemon.taps import Taps
from stokesd.protocol import Calibration, CommandError, Counters, Event, Fault, Heartbeat, RunEnd
from stokesd.protocol.events import State
from stokesd.sim.table import Table

log = logging.getLogger(__name__)

STOP_TIMEOUT_S = 30.0


class Host:
    """`open` listens, reaches the devices and warms the kernels; `close` undoes all it got to."""

    devices: Devices
    setup: Setup
    recorder: Recorder
    pausable: Pausable
    """`source`, as the run reads it."""

    def __init__(
        self, config: Config, table: Table | None = None, on_table: Collection[str] = ()
    ) -> None:
        """`table` and `on_table` are for tests that serve wire simulators; see `Devices`."""
        self._shared = table, on_table
        self.config = config
        self.rig = find_rig(config.rig)
        self.taps = Taps(self.emit)
        self.changes = Changes(self)
        self.moves = Moves(self)
        self.services: list[Service] = []
        self.lock = threading.RLock()
        """Held to start a run or to change settings."""
        self.interrupt = threading.Event()
        """The `cancel` of what commands do outside a run. `stop` sets it, and puts in a new one."""
        self.exiting = threading.Event()
        self.run: Run | None = None
        """The current run, or the last one."""
        self.source: Source | None = None
        """None while idle."""
        self.exclusive: str | None = None
        self.ends: deque[RunEnd] = deque(maxlen=20)
        self.faults: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self._complained_of: frozenset[str] = frozenset()
        self._opened = ExitStack()

    def open(self) -> None:
        opened, config = self._opened, self.config
        network = Network(config.keys)
        opened.callback(network.close)
        self.publisher = Publisher(network, self._heartbeat)
        listening = opened.enter_context(ExitStack())
        self.control = ControlServer(network, config.control)
        listening.callback(self.control.close)
        self.devices = Devices(config, self.emit, *self._shared)
        opened.callback(self.devices.close)
        self.devices.open_all(self.interrupt)
        self.publisher.listen(config.stream, math.prod(self.devices.frame_source.format.shape))
        listening.callback(self.publisher.close)
        self.setup = self.changes.prepare(config, load_calibration(config, self.devices), 0)
        follow_replay(self)
        self.recorder = Recorder(self)
        for service in self.recorder, *self.rig.services(self):
            self.services.append(service)
            opened.callback(service.close)
        opened.callback(self.control.drain)
        self.publisher.start()
        commands = core_commands(self)
        for service in self.services:
            commands |= service.commands
        self.control.start(commands)

    def close(self) -> None:
        self.exiting.set()
        with self._opened:
            self.stop_run("the daemon is shutting down")

    @property
    def state(self) -> State:
        return "idle" if self.source is None else "running"

    @property
    def counters(self) -> Counters:
        return self.run.backlog.counters() if self.run else Counters()

    def start_run(
        self,
        source: Source,
        *,
        frames: int | None = None,
        exclusive: str | None = None,
        first_seq: int = 0,
    ) -> str:
        """Returns the run's id. With `exclusive`, that is the reason why `set` is refused."""
        with self.lock, ExitStack() as claims:
            if self.exiting.is_set():
                raise CommandError("refused", "the daemon is shutting down")
            self.ensure_idle()
            # The claim waits for a move of the run's own devices, but not for one of the sample.
            if exclusive and (moving := set(self.moves.going).difference(source.devices)):
                raise CommandError("refused", f"{min(moving)} is being moved; try again after that")
            claims.enter_context(self.devices.claim(source.devices, self.interrupt))
            for name in source.devices:
                self.devices.slots[name].forget_position()
            self.restart_processor()
            held = claims.pop_all()
            self.pausable = Pausable(source, self.moves.labels)
            self.run = Run(
                self, self.pausable, frames, first_seq, lambda end: self._ended(end, held)
            )
            self.source, self.exclusive = source, exclusive
            self.run.start()
            return self.run.id

    def ensure_idle(self) -> None:
        if self.source is not None:
            raise CommandError("refused", f"{self.exclusive or 'a run is going'}; stop it first")

    def ensure_not_exclusive(self) -> None:
        if self.exclusive:
            raise CommandError("refused", f"{self.exclusive}, which this would spoil")

    def restart_processor(self) -> None:
        """Later frames are processed with no memory of earlier ones. Somebody holds `lock`."""
        self.setup = self.changes.setup(self.config, self.setup.calibration, self.setup.revision)

    def _ended(self, end: RunEnd, claims: ExitStack) -> None:
        claims.close()
        with self.lock:
            self.source = self.exclusive = None
            self.ends.append(end)
            self.outcomes[end.outcome] += 1
            self.emit(end)

    def stop_run(self, reason: str = "a client asked") -> RunEnd | None:
        """Interrupt whatever is going on, wait for the run's end, and return the last end."""
        interrupt, self.interrupt = self.interrupt, threading.Event()
        interrupt.set()
        if self.run:  # At once, since a change of settings can hold the lock while it compiles.
            self.run.cancel(reason)
        with self.lock:
            run = self.run
        if run:
            run.cancel(reason)
            if not run.wait(STOP_TIMEOUT_S):
                raise CommandError("device", f"the run did not end within {STOP_TIMEOUT_S:g} s")
        return self.ends[-1] if self.ends else None

    def attach(self, tap: Tap) -> None:
        self.taps.attach(tap)

    def detach(self, tap: Tap) -> None:
        self.taps.detach(tap)

    def use_calibration(self, calibration: Calibration | None) -> None:
        """Put a calibration in force between two frames, or raise why not."""
        self.changes.commit(["calibration"], self.config, calibration)

    def emit(self, event: Event) -> None:
        """Publish an event, and log it. It is taken to be of the current run."""
        if event.run is None and self.run and self.source:
            event = event.model_copy(update={"run": self.run.id})
        if isinstance(event, Fault):
            self.faults[event.source] += 1
        grave = isinstance(event, Fault) or (
            isinstance(event, RunEnd) and event.outcome == "failed"
        )
        quiet = event.event == "notice" and event.subject.endswith("progress")
        facts = event.model_dump(exclude={"v", "instance", "index", "time_ns", "event"})
        level = logging.ERROR if grave else logging.DEBUG if quiet else logging.INFO
        log.log(level, "%s %s", event.event, " ".join(f"{k}={v!r}" for k, v in facts.items() if v))
        self.publisher.emit(event)

    def _heartbeat(self) -> Heartbeat:
        run = self.run.id if self.run else None
        return Heartbeat(run=run, state=self.state, counters=self.counters)

    @property
    def default_products(self) -> list[str]:
        names = self.rig.default_products if self.config.products is None else self.config.products
        return [name for name in names if name not in self.setup.processor.refused]

    def subscribed_products(self) -> frozenset[str]:
        """What live view should compute."""
        topics = self.publisher.topics
        names = topics.union(self.default_products) if "" in topics else topics
        refused = self.setup.processor.refused
        unmet = names.intersection(refused)
        for name in unmet - self._complained_of:
            self.emit(Fault(source="processing", message=f"no {name}: {refused[name]}"))
        self._complained_of = unmet
        return names.intersection(self.rig.products) - unmet

    def settings(self) -> Mapping[str, Any]:
        tables = {"processing": self.config.processing, "acquisition": self.config.acquisition}
        if self.devices.table:
            tables["simulation"] = self.config.simulation
        return {name: table.model_dump(mode="json") for name, table in tables.items()}
