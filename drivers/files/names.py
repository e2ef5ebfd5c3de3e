"""Which files of a folder are read, in what order, and what their names say."""

import fnmatch
import re
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from stokesd.drivers.files.layout import Layout
from stokesd.drivers.files.stacks import SUFFIXES

_NOT_DATA = (".txt", ".md", ".json", ".xml", ".toml", ".ini", ".csv", ".log", ".db")
_FIELD = re.compile(r"\{(\w+)\}")


@lru_cache(maxsize=1)
def _compiled(pattern: str) -> re.Pattern[str]:
    if re.search(r"[*}]\{|\}\*", pattern):
        raise ValueError(f"{pattern!r} leaves open where a number ends: put some text beside it")
    expression = fnmatch.translate(_FIELD.sub("\0", pattern))
    return re.compile(expression.replace("\0", r"([+-]?\d+(?:\.\d+)?)"), re.IGNORECASE)


def values_in(name: str, pattern: str | None) -> dict[str, float]:
    """The numbers that a file's name has where `pattern` has `{fields}`."""
    if pattern is None or not (fields := _FIELD.findall(pattern)):
        return {}
    if (match := _compiled(pattern).match(name)) is None:
        raise ValueError(f"{name} does not match {pattern!r}")
    return dict(zip(fields, map(float, match.groups()), strict=True))


def _natural_order(paths: list[Path]) -> list[Path]:
    """`2` before `10`, and `22.25` before `22.5` unless points join more numbers than two."""
    decimal = all(path.name.count(".") <= 2 for path in paths)
    number = re.compile(r"((?:^-|(?<=[_ =])-)?\d+(?:\.\d+)?)" if decimal else r"(\d+)")

    def key(path: Path) -> tuple[list[Any], str]:
        parts = number.split(path.name.casefold())
        return [Decimal(part) if at % 2 else part for at, part in enumerate(parts)], path.name

    return sorted(paths, key=key)


def files_in(folder: Path, layout: Layout) -> list[Path]:
    paths = [path for path in folder.iterdir() if path.is_file() and path.name[0] != "."]
    if layout.pattern is not None:
        paths = [path for path in paths if _compiled(layout.pattern).match(path.name)]
    elif layout.dtype is None:
        paths = [path for path in paths if path.suffix.lower() in SUFFIXES]
    else:
        paths = [path for path in paths if path.suffix.lower() not in (*_NOT_DATA, *SUFFIXES)]
    if not paths:
        if recordings := sorted(folder.glob("*.zarr")):
            raise ValueError(f"{folder} holds recordings; name one, such as {recordings[-1]}")
        raise ValueError(
            f"{folder} has no file that matches {layout.pattern or ' '.join(SUFFIXES)}; "
            "for headerless binary, set dtype and shape"
        )
    series = sorted({re.sub(r"-?\d+(\.\d+)?", "*", path.name.lower()) for path in paths})
    if layout.pattern is None and len(series) > 1:
        raise ValueError(
            f"{folder} holds more than one series of files ({', '.join(series[:8])}); "
            "set pattern to the one that you mean, or to '*' for all"
        )
    return _natural_order(paths)
