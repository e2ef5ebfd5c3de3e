"""Reading TOML, and the paths in it."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 2**20
_ONCE = "A table or key may appear only once: change the earlier one, and delete this"
_SYNTAX = (
    "TOML takes decimal points, commas between list items, # before a remark, and quotes "
    "around text ('single' ones if it has backslashes)"
)


def read_toml(path: Path) -> dict[str, Any]:
    """A syntax error quotes its line."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES} bytes; is it really a TOML file?")
    try:
        text = data.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from None
    except RecursionError:
        raise ValueError(f"{path} nests too deeply") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        advice = _ONCE if re.search("twice|overwrite", str(error)) else _SYNTAX
        raise ValueError(
            f"{path} is not valid TOML: {error}\n    {line.strip():.200}\n{advice}"
        ) from None


def anchored(model: M, folder: Path) -> M:
    """`model` with every relative path in it taken from `folder`."""

    def anchor(value: Any) -> Any:
        if isinstance(value, Path):
            return (folder / value.expanduser()).absolute()
        return anchored(value, folder) if isinstance(value, BaseModel) else value

    changed = {key: new for key, old in model if (new := anchor(old)) != old}
    return model.model_copy(update=changed)
