"""`view`."""

from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption
from stokesd.daemon.interpreter import keep_waits_short
from stokesd.daemon.memory import reuse_freed_memory
from stokesd.protocol import Client

VIEWER_PORT = 7812


def view(
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = VIEWER_PORT,
) -> None:
    """Serve the live viewer and control panel to a browser on this computer."""
    with suppress(KeyboardInterrupt):
        from stokesd.daemon.viewer.server import serve

        connect = partial(Client, control=control, keys=keys)
        # A wrong endpoint or key folder is an error now. An absent daemon is not: the page waits.
        with connect() as client, suppress(TimeoutError):
            client.command("status", timeout_s=0)
        reuse_freed_memory()
        keep_waits_short()
        serve(connect, port)
