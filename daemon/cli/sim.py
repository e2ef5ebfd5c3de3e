"""`sim`: wire-level simulated devices, and the commands that act on them while they run."""

import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from stokesd.daemon.cli.assignments import SetOption, parse_assignments
from stokesd.daemon.rigs import RIGS
from stokesd.daemon.wire_config import control_of, ensure_replaceable
from stokesd.daemon.wire_rig import NONE, WireRig
from stokesd.protocol import Client
from stokesd.sim.faults import Fault
from stokesd.sim.wire.catalog import SIMULATORS

app = typer.Typer(no_args_is_help=True, help="Simulate a rig's devices on their own protocols.")

ConfigFile = Annotated[Path, typer.Argument(help="The file that the running simulator wrote.")]


def _serve(
    context: typer.Context,
    write_config: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="Default: sim-RIG.toml.")
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=MODEL", help=f"Models: {', '.join(SIMULATORS)}, {NONE}."),
    ] = None,
    time_scale: Annotated[float, typer.Option(help="How much faster than life it runs.")] = 1.0,
    terminal: Annotated[
        bool, typer.Option("--pty", help="Put serial devices on pseudo-terminals.")
    ] = False,
    assignments: SetOption = None,
) -> None:
    rig = str(context.info_name)
    path = write_config or Path(f"sim-{rig}.toml")
    ensure_replaceable(path)
    models = {name: str(model) for name, model in parse_assignments(device or []).items()}
    overrides = parse_assignments(assignments or [])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with WireRig(
            rig, models=models, overrides=overrides, time_scale=time_scale, terminal=terminal
        ) as served:
            served.write_config(path)
            for name, server in served.servers.items():
                print(f"{name}: {server.device.driver} at {server.resource}")
            print(f"simulated {rig} devices are ready; now run: stokesd serve {path}", flush=True)
            while True:
                time.sleep(3600)
    except KeyboardInterrupt:
        pass


for _rig in RIGS:
    app.command(_rig, help=f"Serve the devices of the {_rig} rig, until Ctrl-C.")(_serve)


def _command(config_file: Path, name: str, args: Mapping[str, Any]) -> dict[str, Any]:
    if (control := control_of(config_file)) is None:
        raise ValueError(f"{config_file} was not written by `stokesd sim`")
    with Client(control=control) as client:
        try:
            client.command("status", timeout_s=4.0)
        except TimeoutError:
            raise ValueError(f"the simulator that wrote {config_file} is not running") from None
        return client.command(name, args, timeout_s=300.0)


@app.command()
def fault(
    config_file: ConfigFile,
    device: str,
    fault: Annotated[str, typer.Argument(help=", ".join(Fault))],
    at: Annotated[int, typer.Option(min=0, help="Frames, replies or moves to let pass.")] = 0,
    count: Annotated[int, typer.Option(min=1, help="How many times in a row.")] = 1,
    until_cleared: Annotated[bool, typer.Option("--until-cleared")] = False,
    duration_s: Annotated[float, typer.Option(min=0, help="Of a disconnect or a delay.")] = 1.0,
) -> None:
    """Make a simulated device fail."""
    when = {"at": at, "count": None if until_cleared else count, "duration_s": duration_s}
    name = fault.lower().replace("-", "_")
    _command(config_file, "fault", {"device": device, "fault": name, **when})


@app.command()
def clear(config_file: ConfigFile, device: Annotated[str | None, typer.Argument()] = None) -> None:
    """Withdraw the faults in store, for one device or for all."""
    _command(config_file, "clear", {"device": device})


@app.command("set")
def set_(
    config_file: ConfigFile, assignments: Annotated[list[str], typer.Argument(metavar="KEY=VALUE")]
) -> None:
    """Change the simulation table, such as its sample."""
    _command(config_file, "set", {"values": parse_assignments(assignments)})


@app.command()
def status(config_file: ConfigFile) -> None:
    """Print where everything really is, and the faults that have struck."""
    for key, value in _command(config_file, "status", {}).items():
        print(f"{key}: {value}")
