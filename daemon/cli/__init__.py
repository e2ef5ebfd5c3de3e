"""The command line. A command's module is imported only when it is used."""

import os
import sys
from importlib import import_module

import typer

_MODULES = {
    "demo": "serve",
    "serve": "serve",
    "init": "init",
    "check": "check",
    "sim": "sim",
    "keys": "keys",
    "status": "status",
    "start": "control",
    "stop": "control",
    "set": "control",
    "shutdown": "control",
    "record": "record",
    "sweep": "sweep",
    "calibrate": "calibrate",
    "view": "view",
    "process": "process",
    "export": "export",
    "info": "info",
    "train": "train",
    "validate": "validate",
}


def _print_version(asked: bool) -> None:
    if asked:
        from stokesd.protocol.version import VERSION

        print(f"stokesd {VERSION}")
        raise typer.Exit


def _about(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version."
    ),
) -> None:
    """An acquisition service for polarization imaging."""


def main() -> None:
    # Before NumPy is imported: idle BLAS threads spin, and take the cores from the kernels.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _run()
    except KeyboardInterrupt:  # During the imports; after them, Typer does the same.
        sys.exit(130)


def _run() -> None:
    from stokesd.drivers.kinds import DeviceError
    from stokesd.protocol import CommandError

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_about)
    asked = sys.argv[1] if len(sys.argv) > 1 else ""
    for name in [asked] if asked in _MODULES else _MODULES:
        module = import_module(f"{__name__}.{_MODULES[name]}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(getattr(module, name))
    try:
        app(prog_name="stokesd")
    except (ValueError, OSError, DeviceError, CommandError) as error:
        text = str(error)
        if isinstance(error, OSError) and error.filename and error.strerror:
            text = f"{error.filename}: {error.strerror}"
        print(f"error: {text}", file=sys.stderr)
        sys.exit(1)
