"""`sweep`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption, connect
from stokesd.daemon.cli.status import clock
from stokesd.daemon.config_file import read_toml
from stokesd.protocol import Client, CommandError
from stokesd.protocol.sweep import SweepEstimate, SweepProgress

_POLL_S = 0.2


def _text(help: str, metavar: str = "LIST") -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False)


def sweep(
    plan_file: Annotated[
        Path | None, typer.Argument(help="A TOML file of the sweep; options override it.")
    ] = None,
    wavelengths: Annotated[str | None, _text("In nm: 520:690:10 or 550,600.")] = None,
    angles: Annotated[
        str | None, _text("paper, optimal4, optimal5, optimal6, or degrees: 0,30,...")
    ] = None,
    exposure: Annotated[str | None, _text("auto, or seconds: one, or one for each band.")] = None,
    average: Annotated[int | None, _text("Frames at each position.", "N")] = None,
    repeats: Annotated[int | None, _text("Cubes to take.", "N")] = None,
    interval: Annotated[float | None, _text("Between the starts of repeats.", "SECONDS")] = None,
    revisit: Annotated[
        bool | None, typer.Option(help="End on the first angle again, to measure lamp drift.")
    ] = None,
    products: Annotated[str | None, _text("Record these too: dolp,aolp.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check and estimate.")] = False,
    wait: Annotated[bool, typer.Option(help="Show the progress until the end.")] = True,
    pause: Annotated[bool, typer.Option("--pause", help="Hold the sweep that is going.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on after a pause, an abort, a fault or a crash.")
    ] = False,
    recording: Annotated[str | None, _text("Which to resume; by default the newest.", "ID")] = None,
    abort: Annotated[bool, typer.Option("--abort", help="End the sweep that is going.")] = False,
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
) -> None:
    """Measure a full-Stokes spectral cube. What is left out is as the daemon is configured."""
    options = {
        "wavelengths_nm": wavelengths,
        "angles_deg": angles,
        "exposure_s": exposure,
        "average": average,
        "repeats": repeats,
        "interval_s": interval,
        "revisit": revisit,
        "products": products and products.lower().replace(",", " ").split(),
    }
    plan = _read_plan(plan_file) | {k: v for k, v in options.items() if v is not None}
    if pause + resume + abort + bool(plan or dry_run) > 1 or (recording and not resume):
        raise ValueError(
            "--pause, --resume and --abort each stand alone, and --recording goes with --resume"
        )
    with connect(control, keys) as client:
        if (rig := client.status().rig) != "lctf":
            raise ValueError(f"sweeps need the lctf rig, and the daemon at {control} runs {rig}")
        if pause or abort:
            progress = client.command("sweep_pause" if pause else "sweep_abort")
            print(f"{progress['state']} after {progress['done']} of {progress['total']} steps")
            return
        if resume:
            name = recording and (Path(recording).name if Path(recording).exists() else recording)
            reply = client.command("sweep_resume", {"recording": name})
        else:
            reply = client.command("sweep", {"plan": plan, "dry_run": dry_run})
        estimate = SweepEstimate.model_validate(reply)
        _describe(estimate)
        if wait and estimate.run:
            _follow(client, estimate)


def _read_plan(path: Path | None) -> dict[str, Any]:
    """The keys may stand at the top, or in a table `[sweep]`."""
    if path is None:
        return {}
    values = read_toml(path)
    if list(values) == ["sweep"] and isinstance(values["sweep"], dict):
        values = values["sweep"]
    if not values:
        raise ValueError(f"{path} sets nothing; without a file, the configured sweep is run")
    try:
        plan: dict[str, Any] = json.loads(json.dumps(values))
    except TypeError:
        raise ValueError(f"{path} holds a date or a time; put 520:690:10 in quotes") from None
    return plan


def _describe(estimate: SweepEstimate) -> None:
    bands, angles = estimate.wavelengths_nm, ", ".join(f"{a:g}" for a in estimate.angles_deg)
    print(f"{len(bands)} bands from {min(bands):g} to {max(bands):g} nm, at {angles} degrees")
    duration = clock(estimate.duration_s)
    if estimate.longest_s > estimate.duration_s:
        duration += f" (up to {clock(estimate.longest_s)} if the scene is dim)"
    size = f"{estimate.size_bytes / 1e6:,.0f} MB"
    print(f"{estimate.frames} frames, {estimate.order}: {size} in about {duration}")
    for warning in estimate.warnings:
        print(f"warning: {warning}")
    if estimate.recording:
        print(f"recording to {estimate.recording}", flush=True)


def _follow(client: Client, estimate: SweepEstimate) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[left]}")
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("starting", left="")
            while True:
                now, end = _state(client, estimate)
                if end:
                    break
                left = f"{clock(now.remaining_s)} left"
                bar.update(
                    task, description=now.state, completed=now.done, total=now.total, left=left
                )
                time.sleep(_POLL_S)
    except KeyboardInterrupt:
        print("the sweep goes on in the daemon; `stokesd sweep --abort` ends it")
        raise typer.Exit(130) from None
    if end["outcome"] != "completed":
        raise _ended_early(end["reason"])
    for problem in now.problems if now.recording == estimate.recording else ():
        print(f"warning: {problem}")
    print(f"complete: {estimate.recording}")


def _state(client: Client, estimate: SweepEstimate) -> tuple[SweepProgress, dict[str, Any] | None]:
    """The daemon's latest sweep, and the end of this one once it has come."""
    try:
        status = client.command("status")
    except TimeoutError:
        raise _ended_early("the daemon no longer answers") from None
    end = next((end for end in status["runs"] if end["run"] == estimate.run), None)
    if not end and status["run"] != estimate.run:
        raise _ended_early("the daemon was restarted")
    return SweepProgress.model_validate(status["sweep"]), end


def _ended_early(reason: str) -> CommandError:
    return CommandError(
        "device", f"the sweep ended early: {reason}. `stokesd sweep --resume` goes on"
    )
