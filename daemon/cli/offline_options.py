"""What the commands that work on files have in common."""

from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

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
