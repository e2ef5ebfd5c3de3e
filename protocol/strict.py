"""The base of everything that people type, and the wording of its errors."""

from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

M = TypeVar("M", bound=BaseModel)


class Strict(BaseModel):
    """Frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def suggestion(word: str, known: Any) -> str:
    """The end of a message about an unknown `word`."""
    names = sorted(known)
    if close := get_close_matches(word[:100].lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"known: {', '.join(names) or 'none'}"


def validate(model: type[M], values: Any, where: str = "") -> M:
    """Build `model`, or raise a `ValueError` with one line per fault, each led by its key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = []
        for fault in error.errors()[:10]:
            path = [str(part)[:60] for part in fault["loc"]]
            problem = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                hint = f"; {suggestion(path[0], model.model_fields)}" if len(path) == 1 else ""
                problem = f"unknown key{hint}"
            elif fault["type"] == "tuple_type":
                problem = f"must be a list, such as [1, 2], not {fault['input']!r:.80}"
            elif fault["type"] not in ("missing", "value_error"):
                problem += f", not {fault['input']!r:.80}"
            key = ".".join([where, *path]).strip(".")
            lines.append(f"{key}: {problem}" if key else problem)
        raise ValueError("\n".join(lines)) from None
