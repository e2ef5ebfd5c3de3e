"""The `[calibration]` table: a calibration file, curves of the lab's own, or both."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from stokesd.daemon.rigs import find_rig
from stokesd.protocol import Calibration
from stokesd.protocol.strict import Strict

if TYPE_CHECKING:
    from stokesd.daemon.config import Config
    from stokesd.daemon.devices import Devices


class CalibrationTable(Strict):
    file: Path | None = None
    automatic: bool = True


def load_calibration(config: Config, devices: Devices) -> Calibration | None:
    table, source = config.calibration, devices.frame_source
    if table.file:
        return Calibration.load(table.file)
    if table.automatic and config.devices[source.name].driver is None:
        return find_rig(config.rig).calibrate_bench(config.simulation, config.processing)
    return None
