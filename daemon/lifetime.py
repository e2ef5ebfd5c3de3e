"""A daemon's process, from start-up to exit."""

import faulthandler
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from stokesd.daemon.compile_progress import compile_progress
from stokesd.daemon.config import Config
from stokesd.daemon.host import Host
from stokesd.daemon.interpreter import keep_waits_short
from stokesd.daemon.log import start_log
from stokesd.daemon.memory import release_spare_memory, reuse_freed_memory, share_one_heap
from stokesd.protocol import CommandError
from stokesd.protocol.commands import by_reason
from stokesd.protocol.version import VERSION

log = logging.getLogger(__name__)

RELEASE_INTERVAL_S = 5.0
REPORT_INTERVAL_S = 600.0
"""So that the log tells how a run was going, even if the process never gets to end it."""


@dataclass(frozen=True)
class Plan:
    start: bool
    frames: int | None
    """Exit once the first run has ended, after so many frames."""
    record: bool
    viewer_port: int | None


def live(config: Config, plan: Plan) -> None:
    """Serve until `shutdown`, Ctrl-C or SIGTERM, each of which ends the process cleanly."""
    share_one_heap()
    reuse_freed_memory()
    log_writer = start_log()
    faulthandler.enable()  # A crash in a vendor's library says where each thread was.
    if config.keys and plan.viewer_port is not None:
        raise ValueError(
            "with keys, the viewer needs a client's own: run `stokesd view --keys DIR`"
        )
    host = Host(config)
    serving, signalled = False, ""

    def on_signal(number: int, _: object) -> None:
        nonlocal signalled
        first, signalled = not signalled, signal.Signals(number).name
        if first and not serving:
            raise SystemExit(0)

    # A closed terminal must not leave the shutter open either, unless `nohup` asked to outlive it.
    for number in signal.Signals:
        hang_up = number.name == "SIGHUP" and signal.getsignal(number) != signal.SIG_IGN
        if hang_up or number.name in ("SIGINT", "SIGTERM", "SIGBREAK"):
            signal.signal(number, on_signal)
    with ExitStack() as stack:
        stack.callback(log_writer.flush)
        stack.enter_context(closing(host))
        # The lock keeps an early client from starting a run of its own ahead of the planned one.
        with host.lock:
            with compile_progress():
                host.open()
            serving = True
            keep_waits_short()
            if config.metrics_port is not None:
                from stokesd.daemon.metrics import metrics_server

                stack.enter_context(metrics_server(host, config.metrics_port))
            _log_rig(host)
            if plan.record:
                host.recorder.arm(frames=plan.frames)
            if plan.start:
                host.rig.start(host, plan.frames)
        log_writer.flush()
        print(
            f"{'simulated ' * host.devices.simulated}{host.rig.name} rig is ready: "
            f"stream {host.publisher.endpoint} control {host.control.endpoint}\n",
            end="",  # In one write, so that no line of the log lands inside it.
            flush=True,
        )
        if not plan.start:
            log.info("idle; `stokesd start` begins a run")
        if plan.viewer_port is not None:
            stack.enter_context(_viewer(host, plan.viewer_port))
        tend(host, until=lambda: bool(signalled or (plan.frames and host.ends)))
        asked = "a client asked" if host.exiting.is_set() else "its run has ended"
        log.info("shutting down: %s", signalled or asked)
    log.info("the devices and recordings are closed")
    log_writer.flush()
    if plan.frames and host.ends and host.ends[0].outcome == "failed":
        raise CommandError("device", f"the run failed: {host.ends[0].reason}")
    recording = host.recorder.status()["recording"]
    if plan.frames and recording.get("outcome") == "failed":
        raise CommandError("device", f"the recording failed: {recording['reason']}")


def tend(host: Host, until: Callable[[], bool]) -> None:
    released_at = reported_at = time.monotonic()
    while not (host.exiting.is_set() or until()):
        time.sleep(0.05)
        now = time.monotonic()
        if now > released_at + RELEASE_INTERVAL_S:
            release_spare_memory()
            released_at = now
        if now > reported_at + REPORT_INTERVAL_S and host.run and host.source:
            log.info("run %s is going: %s", host.run.id, host.counters)
            reported_at = now


def _log_rig(host: Host) -> None:
    log.info("stokesd %s, process %d, %s rig", VERSION, os.getpid(), host.rig.name)
    log.info("settings %s", host.settings()["processing"])
    log.info("calibration file: %s", host.config.calibration.file or "none")
    if host.config.insecure and not host.config.keys:
        log.warning("insecure: anybody who can reach %s has control", host.control.endpoint)
    for name, identity in host.devices.identities().items():
        log.info("%s: %s %s %s", name, identity["vendor"], identity["model"], identity["serial"])
    for line in by_reason(host.setup.processor.refused):
        log.info("%s", line)


@contextmanager
def _viewer(host: Host, port: int) -> Iterator[None]:
    command = [sys.executable, "-m", "stokesd.daemon", "view"]
    command += ["--control", host.control.endpoint, "--port", str(port)]
    # Those keys are for some other daemon: this one has none.
    environment = {name: value for name, value in os.environ.items() if name != "STOKESD_KEYS"}
    process = subprocess.Popen(command, env=environment)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
