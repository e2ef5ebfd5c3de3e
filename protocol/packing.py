"""MessagePack, within limits."""

from pathlib import PurePath
from typing import Any

import msgpack
import numpy as np

from stokesd.protocol.errors import ProtocolError

MAX_NESTING = 32


def plain(value: Any) -> Any:
    """The plain form of a NumPy value or a path."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent")


def pack(message: Any) -> bytes:
    packed: bytes = msgpack.packb(message, default=plain)
    return packed


def unpack_map(data: bytes | memoryview) -> dict[str, Any]:
    """Decode a message, which is always a map."""
    try:
        message = msgpack.unpackb(data)
    except (ValueError, TypeError) as error:
        problem = str(error) or type(error).__name__
        raise ProtocolError(f"the message is not valid MessagePack ({problem:.80})") from None
    if not isinstance(message, dict):
        raise ProtocolError(f"the message is a {type(message).__name__}, not a map")
    level: list[Any] = [message]
    for _ in range(MAX_NESTING):
        children = (c for item in level for c in (item.values() if type(item) is dict else item))
        level = [child for child in children if type(child) in (dict, list)]
        if not level:
            return message
    raise ProtocolError(f"the message nests deeper than {MAX_NESTING} levels")
