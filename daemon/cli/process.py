"""`process`."""

import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from stokesd.daemon.cli.assignments import parse_assignments
from stokesd.daemon.cli.offline_options import (
    LayoutOption,
    ProductsOption,
    layout_hints,
    names,
    progress_bar,
    sole_recording,
)
from stokesd.daemon.compile_progress import compile_progress
from stokesd.daemon.memory import reuse_freed_memory
from stokesd.daemon.offline.job import plan_job
from stokesd.daemon.offline.output import is_done, output_path
from stokesd.daemon.offline.runner import run_job
from stokesd.daemon.offline.work import Result
from stokesd.protocol.recording import open_recording


@layout_hints()
def process(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT", help="A file, a folder, a recording, or a RIG.toml that replays one."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder, or a name that ends in .zarr.")
    ] = Path("processed"),
    config: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="Processing and calibration to use.")
    ] = None,
    rig: Annotated[str | None, typer.Option(help="Needed for files, without --config.")] = None,
    products: ProductsOption = None,
    calibration: Annotated[Path | None, typer.Option(help="From `stokesd calibrate`.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override processing or calibration."),
    ] = None,
    layout: LayoutOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="By default, all cores.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread frames over a dask cluster.")
    ] = None,
) -> None:
    """Process a file or a recording. Run it again to resume after an interruption."""
    source = sole_recording(source)
    overrides = parse_assignments(assignments or [])
    job = plan_job(
        source,
        config_file=config,
        rig=rig,
        products=names(products),
        layout=parse_assignments(layout or []),
        overrides=overrides | ({"calibration.file": calibration} if calibration else {}),
        threads=threads,
    )
    with closing(job.frames):
        path, recording = output_path(job, output), job.frames.recording
        if recording is not None and recording.outcome != "completed":
            print(f"note: {source} is {recording.outcome}; its frames are sound", file=sys.stderr)
        if recording is None:  # A file may be the other way round, and only its user can tell.
            format = job.frames.format
            sizes = zip(job.rig.raw_dims(format), format.shape, strict=True)
            frame = ", ".join(f"{dim} {size}" for dim, size in sizes)
            print(f"reading {len(job.frames)} frames of {format.dtype}: {frame}", file=sys.stderr)
        chosen = products or config or source.suffix.lower() == ".toml"
        if not chosen and (lacking := sorted(set(job.rig.default_products) - job.products)):
            hint = f"`-p {lacking[0]}` says why"
            print(f"note: this input gives no {' or '.join(lacking)}; {hint}", file=sys.stderr)
        if is_done(job, path):
            print("this input was already processed with these settings", file=sys.stderr)
        else:
            reuse_freed_memory()
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with compile_progress(), progress_bar() as bar:
                task = bar.add_task(", ".join(sorted(job.products)), total=len(job.frames))

                shown = ""

                def report(result: Result) -> None:
                    nonlocal shown
                    bar.update(task, completed=result.index + 1)
                    if result.problem not in ("", shown):
                        print(f"frame {result.index} is marked: {result.problem}", file=sys.stderr)
                    shown = result.problem

                try:
                    run_job(job, path, scheduler=scheduler, on_result=report)
                except KeyboardInterrupt:
                    print(f"interrupted; the same command finishes {path}", file=sys.stderr)
                    raise typer.Exit(130) from None
    made = open_recording(path)
    if corrupt := made.attributes["progress"]["corrupt_count"]:
        print(f"{corrupt} of {len(job.frames)} frames could not be used", file=sys.stderr)
    if missing := sorted(job.products.difference(made.products)):
        if not made.products:
            shutil.rmtree(path)
        raise ValueError(
            f"the {len(job.frames)} frames of {source} completed no {', '.join(missing)}: "
            "check that they are a whole set, each with its angles or wavelength"
        )
    print(path)
