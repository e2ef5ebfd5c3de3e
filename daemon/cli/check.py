"""`check`."""

import threading
from contextlib import closing
from pathlib import Path

import typer

from stokesd.daemon.calibration_table import load_calibration
from stokesd.daemon.config import load_config
from stokesd.daemon.devices import Devices
from stokesd.daemon.rigs import find_rig
from stokesd.drivers.kinds import DeviceError


def check(config_file: Path) -> None:
    """Validate a configuration, reach each device and say what is wrong. Rotators are homed."""
    config = load_config(config_file)
    rig = find_rig(config.rig)
    print(f"ok      {config_file} is a valid configuration of the {rig.name} rig")
    with closing(Devices(config)) as devices:
        failed = [name for name in devices.opening_order() if not _reach(devices, name)]
        if devices.frame_source.name not in failed:
            format = devices.frame_source.format
            calibration = load_calibration(config, devices)
            setup = rig.setup(config.processing, format, calibration)
            state = "calibrated" if calibration else "with no calibration"
            print(f"ok      frames of {format.shape} {format.dtype} suit the rig, {state}")
            for name, reason in setup.processor.refused.items():
                needed = name in (config.products or ())
                print(f"{'FAILED' if needed else 'note':8}no {name}: {reason}")
                failed += [name] * needed
    if failed:
        raise typer.Exit(1)


def _reach(devices: Devices, name: str) -> bool:
    try:
        devices.open(name, threading.Event())
    except DeviceError as error:
        print(f"FAILED  {error}")
        return False
    status = devices.slots[name].status()
    identity = status.identity
    facts = {key: identity[key] for key in ("serial", "firmware") if identity[key]}
    facts |= identity["limits"] | status.position
    mark = " (simulated)" if identity["simulated"] else ""
    print(f"ok      {name}: {identity['vendor']} {identity['model']}{mark}")
    for key, value in facts.items():
        print(f"          {key}: {value}")
    return True
