"""`start`, `stop`, `set` and `shutdown`."""

import json
from typing import Annotated

import typer

from stokesd.daemon.cli.assignments import parse_assignments
from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption, connect
from stokesd.daemon.cli.status import describe_end


def start(
    frames: Annotated[int | None, typer.Option(min=1, help="End after so many frames.")] = None,
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
) -> None:
    """Start acquiring."""
    with connect(control, keys) as client:
        print(f"run {client.start(frames)} is going")


def stop(control: ControlOption = DEFAULT_CONTROL, keys: KeysOption = None) -> None:
    """Stop acquiring, or interrupt a move."""
    with connect(control, keys) as client:
        end = client.stop()
    print(describe_end(end) if end else "nothing was running")


def set(
    assignments: Annotated[
        list[str],
        typer.Argument(metavar="KEY=VALUE...", help="Such as window=7,5 or rotator.angle_deg=45."),
    ],
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
) -> None:
    """Change settings between two frames, or move a device."""
    values = parse_assignments(assignments)
    with connect(control, keys) as client:
        result = client.set(values)
    for name, position in result.get("devices", {}).items():
        print(f"{name}: {json.dumps(position)}")
    if "revision" in result:
        print(f"settings revision {result['revision']}")


def shutdown(control: ControlOption = DEFAULT_CONTROL, keys: KeysOption = None) -> None:
    """End the daemon: it parks its devices and closes its recordings."""
    with connect(control, keys) as client:
        client.shutdown()
