"""What the commands that work on files have in common."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from stokesd.daemon.cli.assignments import parse_assignments
from stokesd.protocol.recording import list_recordings
from stokesd.protocol.strict import validate

if TYPE_CHECKING:
    from stokesd.drivers.files import Layout

ProductsOption = Annotated[
    list[str] | None,
    typer.Option("--products", "--product", "-p", metavar="NAME,...", help="Which products."),
]
LayoutOption = Annotated[
    list[str] | None,
    typer.Option(
        "--layout",
        "-l",
        metavar="KEY=VALUE",
        help="How the input holds its frames: dtype=uint16, shape=800,2048, axes=k,x,frame...",
    ),
]

_LAYOUT_EXAMPLES = {
    "dtype": "dtype=uint16 -l shape=800,2048",
    "shape": "shape=800,2048",
    "interleave": "interleave=sample",
    "variable": "variable=NAME",
    "axes": "axes=AXIS,AXIS,...",
    "pattern": '"pattern=PATTERN"',
    "colour": "colour=green",
    "meta": "meta.exposure_s=0.01 -l meta.waveplate_deg=0,30,60,90,120",
}


@contextmanager
def layout_hints() -> Iterator[None]:
    """The readers ask for keys, as a configuration has them. This adds how to type one."""
    try:
        yield
    except ValueError as error:
        asked = re.search(rf"\b[Ss]et ({'|'.join(_LAYOUT_EXAMPLES)})\b", str(error))
        if asked is None:
            raise
        raise ValueError(f"{error}\nAs an option: -l {_LAYOUT_EXAMPLES[asked[1]]}") from error


def parse_layout(options: list[str] | None) -> "Layout":
    """Its keys may be dotted, as `meta.exposure_s` is. The imports are too slow for `record`."""
    from stokesd.daemon.config import overlaid
    from stokesd.drivers.files import Layout

    return validate(Layout, overlaid({}, parse_assignments(options or [])), "layout")


def sole_recording(path: Path) -> Path:
    """The recording in a folder that holds nothing else, as `--record` leaves it; else `path`."""
    found = list_recordings(path)
    return found[0] if len(found) == 1 and len(list(path.glob("[!.]*"))) == 1 else path


def names(options: list[str] | None) -> list[str]:
    """The names in options that may be repeated, or hold lists."""
    return list(dict.fromkeys(" ".join(options or []).replace(",", " ").lower().split()))


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
    )
