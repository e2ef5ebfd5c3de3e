"""`check`."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import typer

from stokesd.daemon.calibration_table import load_calibration
from stokesd.daemon.compile_progress import compile_progress
from stokesd.daemon.config import Config, load_config
from stokesd.daemon.devices import Devices
from stokesd.daemon.rigs import find_rig
from stokesd.daemon.scanning import rehearse
from stokesd.daemon.stream import Stream
from stokesd.drivers.kinds import DeviceError
from stokesd.protocol.commands import by_reason


def check(config_file: Path) -> None:
    """Validate a configuration, reach each device and say what is wrong.

    Rotators are homed, shutters closed and galvos parked. The detector takes one frame.
    """
    config = load_config(config_file)
    _say("ok", f"{config_file} is a valid configuration of the {config.rig} rig")
    with _progress(), closing(Devices(config)) as devices:
        reached = {n: _passes(partial(_reach, devices, n)) for n in devices.opening_order()}
        passed = list(reached.values())
        if reached[devices.frame_source.name]:
            for step in _take_frame, _try_scan, _set_up:
                passed.append(_passes(partial(step, devices, config)))
        if config.devices[source := devices.frame_source.name].driver:
            for name in (name for name, entry in config.devices.items() if not entry.driver):
                _say("note", f"{name} is simulated, so it changes nothing that {source} sees")
    if not all(passed):
        raise typer.Exit(1)


def _say(verdict: str, text: str) -> None:
    print(f"{verdict:8}{text}", flush=True)


def _passes(step: Callable[[], None]) -> bool:
    try:
        step()
    except (DeviceError, ValueError, OSError) as error:
        _say("FAILED", str(error))
        return False
    return True


@contextmanager
def _progress() -> Iterator[None]:
    """Drivers log what takes long, such as homing and warming up."""
    log, handler = logging.getLogger("stokesd.drivers"), logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("...     %(message)s"))
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _reach(devices: Devices, name: str) -> None:
    devices.open(name, threading.Event())
    status = devices.slots[name].status()
    identity = status.identity
    facts = {key: identity[key] for key in ("serial", "firmware") if identity[key]}
    mark = " (simulated)" if identity["simulated"] else ""
    _say("ok", f"{name}: {identity['vendor']} {identity['model']}{mark}")
    facts |= identity["limits"] | {f"{key} now": value for key, value in status.position.items()}
    for key, value in facts.items():
        _say("", f"  {key}: {value:.6g}" if isinstance(value, float) else f"  {key}: {value}")


def _take_frame(devices: Devices, _: Config) -> None:
    """A missing trigger or a wrong sample rate shows only now."""
    source = devices.frame_source
    with closing(Stream(source).frames(threading.Event())) as frames:
        if (frame := next(frames, None)) is None:
            raise ValueError(f"{source.name} has no frames")
    values = np.abs(frame.data) if np.iscomplexobj(frame.data) else frame.data
    span = "".join(f" of {low:g} to {high:g}" for low, high in filter(None, [source.format.clip]))
    _say("ok", f"{source.name} gave a frame, from {values.min():g} to {values.max():g}{span}")


def _try_scan(devices: Devices, config: Config) -> None:
    pattern = getattr(config.acquisition, "scan", None)
    if pattern and (plan := rehearse(devices, pattern)):
        rate_hz = plan.rate_hz / plan.period
        _say("ok", f"the {pattern.pattern} scan suits the scanner, at up to {rate_hz:.4g} frames/s")


def _set_up(devices: Devices, config: Config) -> None:
    rig, format = find_rig(config.rig), devices.frame_source.format
    for kind in rig.kinds:
        devices.find(kind)
    with compile_progress():
        calibration = load_calibration(config, devices)
    refused = rig.setup(config.processing, format, calibration).processor.refused
    state = "calibrated" if calibration else "with no calibration"
    _say("ok", f"frames of {format.shape} {format.dtype} suit the rig, {state}")
    for line in by_reason(refused):
        _say("note", line)
    if unmet := [name for name in config.products or () if name in refused]:
        raise ValueError(f"products: the rig cannot give {' or '.join(unmet)}")
