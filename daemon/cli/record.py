"""`record`."""

import time
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from stokesd.daemon.cli.offline_options import ProductsOption, names, progress_bar
from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption, connect
from stokesd.protocol import Client

Sample = Annotated[str, typer.Option(help="The sample's name; it goes into the recording's too.")]
Notes = Annotated[str, typer.Option(help="Kept with the recording.")]
Folder = Annotated[str, typer.Option(help="A sub-folder of the daemon's data folder.")]

_ACTIONS = "start, stop, keep SECONDS (0 for none), or last [SECONDS]"


def record(
    action: Annotated[str, typer.Argument(help=_ACTIONS.replace("[", "\\["))] = "start",
    seconds: Annotated[float | None, typer.Argument(min=0, show_default=False)] = None,
    products: ProductsOption = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Record so many, and wait.")] = None,
    sample: Sample = "",
    notes: Notes = "",
    folder: Folder = "",
    burst: Annotated[bool, typer.Option("--burst", help="Hold all --frames in memory.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if the disk seems slow.")] = False,
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
) -> None:
    """Start or stop recording; or keep the last seconds in memory, and save them."""
    action, labels = action.lower(), {"sample": sample, "notes": notes, "folder": folder}
    forms = {("start", True), ("stop", True), ("keep", False), ("last", True), ("last", False)}
    if (action, seconds is None) not in forms:
        raise ValueError(f"record takes one of: {_ACTIONS}")
    if action != "start" and (products or frames or burst or force):
        raise ValueError("--products, --frames, --burst and --force belong to `record start`")
    if action in ("stop", "keep") and any(labels.values()):
        raise ValueError("--sample, --notes and --folder belong to `record start` and `last`")
    with connect(control, keys) as client:
        if action == "keep":
            client.command("record_history", {"seconds": seconds or None})
            print(f"keeping the last {seconds:g} s" if seconds else "keeping nothing")
        elif action == "last":
            status = client.command("record_last", {"seconds": seconds, **labels})
            print(f"saving {status['seconds']:.3g} s")
            _follow(client, status, None)
        elif action == "stop":
            status = client.command("record_stop")
            _follow(client, status, None) if "id" in status else print("nothing was recorded")
        else:
            limits = {"products": names(products) or None, "frames": frames}
            status = client.command("record", {**limits, **labels, "burst": burst, "force": force})
            if client.status().state == "idle" and frames is None:
                print(f"the next run will be recorded to {status['path']}")
            elif frames is None:
                print(f"recording to {status['path']}; `stokesd record stop` ends it")
            else:
                _follow(client, status, frames)


def _follow(client: Client, status: Mapping[str, Any], frames: int | None) -> None:
    """Wait until the recording is closed. Ctrl-C leaves it going."""
    name = status["id"]
    with progress_bar() as bar:
        task = bar.add_task("", total=frames, visible=status["state"] != "idle")
        while status["state"] != "idle":
            time.sleep(0.1)
            recent = client.command("status")["recording"]["recent"]
            found = [each for each in recent if each["id"] == name]
            if not found:
                raise ValueError(f"{name} was called off, or the daemon has restarted")
            status = found[0]
            doing = "waiting for a run" if status["state"] == "armed" else name
            bar.update(task, completed=status["frames"], description=doing)
    counts = ", ".join(f"{count} {product}" for product, count in status["written"].items())
    if status["outcome"] == "failed":
        raise ValueError(f"{status['path']} failed, and keeps {counts}: {status['reason']}")
    reason = f" ({status['reason']})" if status["reason"] else ""
    print(f"{status['outcome']}{reason}: {counts} in {status['path']}")
