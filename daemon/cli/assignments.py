"""`KEY=VALUE` on the command line."""

import tomllib
from typing import Annotated, Any

import typer

SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override the configuration.")
]


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Values are TOML, but need no quotes or brackets; `none` takes a value away."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"{assignment!r} is not KEY=VALUE")
        values[key.strip()] = _value(text.strip())
    return values


def _value(text: str) -> Any:
    words = {"none": None, "true": True, "false": False}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return (
            [_value(item.strip()) for item in text.strip("[]").split(",")] if "," in text else text
        )
