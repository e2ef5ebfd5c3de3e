"""A rig's configuration, validated as a whole before any device is touched."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, InstanceOf, PositiveFloat, PositiveInt, StrictBool

from stokesd.daemon.calibration_table import CalibrationTable
from stokesd.daemon.config_file import anchored, read_toml
from stokesd.daemon.network import is_local
from stokesd.daemon.recording.settings import RecordingSettings
from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs import find_rig
from stokesd.drivers.kinds import Kind
from stokesd.drivers.registry import Driver, driver_names, find_driver
from stokesd.protocol.commands import DEFAULT_CONTROL, DEFAULT_STREAM
from stokesd.protocol.strict import Strict, suggestion, validate

SIMULATED = "simulated"
FRAME_KINDS = (Kind.DIGITIZER, Kind.CAMERA, Kind.REPLAY)


class _Settings(Strict):
    rig: str
    products: tuple[str, ...] | None = None
    autostart: StrictBool = False
    threads: PositiveInt | None = None
    stream: str = DEFAULT_STREAM
    control: str = DEFAULT_CONTROL
    keys: Path | None = None
    insecure: StrictBool = False
    metrics_port: int | None = Field(None, ge=0, le=65535)
    time_scale: PositiveFloat = 1.0
    calibration: CalibrationTable = CalibrationTable()
    recording: RecordingSettings = RecordingSettings()
    processing: Any = Field(default_factory=dict)
    acquisition: Any = Field(default_factory=dict)
    simulation: Any = Field(default_factory=dict)


class _File(_Settings):
    devices: dict[str, dict[str, Any]] = Field(default_factory=dict)


@dataclass(frozen=True)
class DeviceConfig:
    driver_name: str
    kind: Kind
    driver: Driver | None = None
    """None for a device that is simulated in the daemon's process."""
    settings: BaseModel | None = None


class Config(_Settings):
    """The file's values, with the rig's own tables as the rig's models. Paths are absolute."""

    folder: Path
    devices: dict[str, InstanceOf[DeviceConfig]]


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a file. `overrides` are values by dotted key."""
    values = overlaid(read_toml(path), overrides or {})
    try:
        return parse_config(values, path.parent)
    except ValueError as error:
        # A key that is added at the end of a file lands in its last table.
        unknown = re.findall(r"^\S+\.(\w+): unknown key", str(error), re.MULTILINE)
        misplaced = ", ".join(key for key in unknown if key in _File.model_fields)
        problem = f"move {misplaced} above the first [table]" if misplaced else error
        raise ValueError(f"{path}: {problem}") from None


def parse_config(values: Mapping[str, Any], folder: Path) -> Config:
    """Validate the tables of a configuration, whose paths are relative to `folder`."""
    file = validate(_File, values)
    rig = find_rig(file.rig)
    check_products(rig, file.products or ())
    for key, endpoint in ("stream", file.stream), ("control", file.control):
        if not is_local(endpoint) and not (file.keys or file.insecure):
            raise ValueError(
                f"{key}: {endpoint} can be reached from other machines, which could read frames "
                "and move hardware. Set `keys` to a folder made by `stokesd keys`, or say "
                "`insecure = true` at the top of the configuration"
            )
    typed = {
        "rig": rig.name,
        "folder": folder.absolute(),
        "processing": validate(rig.Processing, file.processing, "processing"),
        "acquisition": validate(rig.Acquiring, file.acquisition, "acquisition"),
        "simulation": validate(rig.Simulation, file.simulation, "simulation"),
        "devices": {n: _device(rig, n, table, folder) for n, table in file.devices.items()},
    }
    return anchored(Config(**vars(file) | typed), folder)


def check_products(rig: Rig, names: tuple[str, ...]) -> None:
    for name in names:
        if name not in rig.products:
            hint = suggestion(name, rig.products)
            raise ValueError(f"the {rig.name} rig has no product {name!r}; {hint}")


def overlaid(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of nested `values`, with `changes` made at their dotted keys."""
    result = dict(values)
    for key, value in changes.items():
        head, _, rest = key.partition(".")
        inner = result.get(head)
        result[head] = (
            overlaid(inner if isinstance(inner, dict) else {}, {rest: value}) if rest else value
        )
    return result


def _device(rig: Rig, name: str, table: Mapping[str, Any], folder: Path) -> DeviceConfig:
    where, values = f"devices.{name}", dict(table)
    driver_name = str(values.pop("driver", "")).lower()
    if driver_name == SIMULATED:
        kind = str(values.pop("kind", name)).lower()
        validate(Strict, values, where)
        if kind not in rig.kinds - {Kind.REPLAY}:
            hint = suggestion(kind, rig.kinds - {Kind.REPLAY})
            raise ValueError(f"{where}.kind: the {rig.name} rig cannot simulate a {kind!r}; {hint}")
        return DeviceConfig(driver_name, Kind(kind))
    driver = find_driver(driver_name)
    if driver is None:
        problem = f"unknown driver {driver_name!r}" if driver_name else "missing"
        hint = suggestion(driver_name, [SIMULATED, *driver_names()])
        raise ValueError(f"{where}.driver: {problem}; {hint}")
    if driver.kind not in rig.kinds | {Kind.REPLAY}:
        raise ValueError(f"{where}: the {rig.name} rig has no use for a {driver.kind}")
    settings = anchored(validate(driver.Settings, values, where), folder)
    return DeviceConfig(driver_name, driver.kind, driver, settings)
