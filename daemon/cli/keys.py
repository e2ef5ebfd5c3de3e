"""`keys`."""

import os
import re
import shutil
from pathlib import Path
from typing import Annotated

import typer
from zmq.auth.certs import create_certificates


def keys(
    folder: Annotated[Path, typer.Argument(help="The daemon's `keys` folder.")],
    client: Annotated[list[str] | None, typer.Option(help="Add a client with control.")] = None,
    view_only: Annotated[list[str] | None, typer.Option(help="Add one that only watches.")] = None,
) -> None:
    """Make CURVE keys for a daemon and its clients. No key is ever replaced."""
    roles = [(name, "control") for name in client or []]
    roles += [(name, "view") for name in view_only or []]
    for name, _ in roles:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name):
            raise ValueError(f"{name!r}: a client's name has letters, digits, - and _ only")
        taken = (
            folder / "clients" / name,
            folder / f"control/{name}.key",
            folder / f"view/{name}.key",
        )
        if any(path.exists() for path in taken) or [other for other, _ in roles].count(name) > 1:
            raise ValueError(f"there is already a client {name!r} in {folder}")
    os.umask(0o077)
    for part in "control", "view", "clients":
        (folder / part).mkdir(parents=True, exist_ok=True)
    if not (folder / "daemon.key_secret").exists():
        create_certificates(folder, "daemon")
        print(
            f"made the daemon's keys; put this in its configuration: keys = '{folder.absolute()}'"
        )
    for name, role in roles:
        own = folder / "clients" / name
        own.mkdir()
        public, _ = create_certificates(own, "client")
        shutil.copy(public, folder / role / f"{name}.key")
        shutil.copy(folder / "daemon.key", own)
        print(f"let in {name} ({role}); move {own} to its machine, and pass it as --keys")
