"""`serve` and `demo`."""

from __future__ import annotations

import tempfile
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from stokesd.daemon.cli.assignments import SetOption, parse_assignments
from stokesd.daemon.cli.view import VIEWER_PORT
from stokesd.daemon.config import load_config, overlaid, parse_config
from stokesd.daemon.lifetime import Plan, live
from stokesd.daemon.rigs import RIGS, find_rig

Stream = Annotated[str | None, typer.Option(metavar="ENDPOINT", help="Where to publish.")]
Control = Annotated[str | None, typer.Option(metavar="ENDPOINT", help="Where to take commands.")]
Frames = Annotated[int | None, typer.Option(min=1, help="Acquire so many frames, then exit.")]
LineRate = Annotated[float | None, typer.Option(metavar="HZ", help="Simulated A-lines a second.")]
Record = Annotated[Path | None, typer.Option(metavar="DIR", help="Record the first run into DIR.")]
Viewer = Annotated[bool, typer.Option(help="Serve the viewer too.")]
ViewerPort = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]


def _overrides(
    stream: str | None,
    control: str | None,
    line_rate: float | None,
    record: Path | None,
    assignments: list[str] | None,
) -> dict[str, Any]:
    values = {
        "stream": stream,
        "control": control,
        "simulation.line_rate_hz": line_rate,
        "recording.folder": record and record.absolute(),
    }
    given = {key: value for key, value in values.items() if value is not None}
    return given | parse_assignments(assignments or [])


def serve(
    config_file: Path,
    start: Annotated[bool, typer.Option("--start", help="Start acquiring at once.")] = False,
    stream: Stream = None,
    control: Control = None,
    frames: Frames = None,
    line_rate: LineRate = None,
    record: Record = None,
    viewer: Viewer = False,
    viewer_port: ViewerPort = VIEWER_PORT,
    assignments: SetOption = None,
) -> None:
    """Run the daemon. It waits for `stokesd start`, unless given --start, --frames or --record."""
    config = load_config(config_file, _overrides(stream, control, line_rate, record, assignments))
    if line_rate is not None and all(device.driver for device in config.devices.values()):
        raise ValueError('--line-rate is for devices with driver = "simulated", and there are none')
    start = start or config.autostart or bool(frames or record)
    live(config, Plan(start, frames, record is not None, viewer_port if viewer else None))


def demo(
    rig: Annotated[str, typer.Argument(help=", ".join(RIGS))] = "psoct",
    stream: Stream = None,
    control: Control = None,
    frames: Frames = None,
    line_rate: LineRate = None,
    record: Record = None,
    viewer: Viewer = True,
    viewer_port: ViewerPort = VIEWER_PORT,
    assignments: SetOption = None,
) -> None:
    """Run a simulated rig with its viewer, until Ctrl-C."""
    found = find_rig(rig)
    overrides = _overrides(stream, control, line_rate, record, assignments)
    with tempfile.TemporaryDirectory(prefix="stokesd-demo-") as scratch:
        values = overlaid(
            tomllib.loads(found.template()), found.demo(None if record else Path(scratch))
        )
        config = parse_config(overlaid(values, overrides), Path.cwd())
        live(config, Plan(True, frames, record is not None, viewer_port if viewer else None))
