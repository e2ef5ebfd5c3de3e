"""The configuration file that `stokesd sim` writes, and how it knows that file again."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

_SIGNATURE = "# Written by `stokesd sim`, which takes commands at "
_ADVICE = """\
# For a real rig, change each `resource`, give a scanner its galvos' own scale and limits, and
# delete the simulated calibration and any `settle_s`, `rest_s` and `step_s`.
"""


def write_sealed(path: Path, values: Mapping[str, Any], control: str) -> None:
    body = f"{_ADVICE}\n{tomli_w.dumps(values)}"
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(f"{_SIGNATURE}{control}\n{_seal(body)}\n{body}", "utf-8")
    partial.replace(path)


def control_of(path: Path) -> str | None:
    """The endpoint of the simulator that wrote this configuration, if one did."""
    with path.open("rb") as file:
        line = file.readline(200).decode("latin-1")
    found = re.fullmatch(re.escape(_SIGNATURE) + r"(tcp://127\.0\.0\.1:\d+)\s*", line)
    return found and found[1]


def _seal(body: str) -> str:
    digest = hashlib.sha256(body.encode()).hexdigest()[:12]
    return f"# Each start writes it anew, unless it has been edited since ({digest})."


def ensure_replaceable(path: Path) -> None:
    if not (path.exists() and path.stat().st_size):
        return
    if not control_of(path):
        raise ValueError(f"{path} exists, and `stokesd sim` did not write it; choose another name")
    seal, _, body = path.read_text("utf-8", "replace").partition("\n")[2].partition("\n")
    if seal != _seal(body):
        raise ValueError(
            f"{path} has been edited since `stokesd sim` wrote it; choose another name, or "
            "delete it and give the changes with --set"
        )
