"""`init`."""

from typing import Annotated

import typer

from stokesd.daemon.rigs import RIGS, find_rig


def init(rig: Annotated[str, typer.Argument(help=", ".join(RIGS))]) -> None:
    """Print a commented configuration, which runs as it is on simulated devices."""
    print(find_rig(rig).template(), end="")
