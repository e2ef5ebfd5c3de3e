"""`init`."""

from pathlib import Path
from typing import Annotated

import typer

from stokesd.daemon.rigs import RIGS, find_rig


def init(
    rig: Annotated[str, typer.Argument(help=", ".join(RIGS))],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write it to this new file instead.")
    ] = None,
) -> None:
    """Print a commented configuration, which runs as it is on simulated devices."""
    template = find_rig(rig).template()
    if output is None:
        print(template, end="")
        return
    if output.exists():
        raise ValueError(f"{output} exists, and is never replaced: give another --output")
    output.write_text(template, "utf-8")
