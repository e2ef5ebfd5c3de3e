"""Frames on the wire: `[topic, header, payload]`."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from stokesd.protocol.errors import ProtocolError
from stokesd.protocol.packing import pack, unpack_map
from stokesd.protocol.strict import validate

MAX_FRAME_BYTES = 2**30


class Header(BaseModel):
    """Describes a frame. Readers ignore keys that they do not know."""

    model_config = ConfigDict(frozen=True)

    v: Literal[1] = 1
    instance: str = ""
    """Changes when the daemon restarts."""
    run: str
    seq: int
    """The run's acquisition counter; of the last acquisition, for a product made of several."""
    sources: tuple[int, ...] = ()
    """Every `seq` that went into a product made of several acquisitions."""
    index: int
    """Counts this topic's frames since the daemon started."""
    together: tuple[str, ...] = ()
    """The topics published from this acquisition, this one included."""
    time_ns: int
    dtype: str = Field(pattern=r"^(\|[bui]1|<[ui][248]|<f[248]|<c(8|16))$")
    shape: tuple[NonNegativeInt, ...] = Field(max_length=16)
    dims: tuple[str, ...]
    unit: str
    meta: dict[str, Any]


@dataclass(frozen=True)
class Frame:
    """One product of one acquisition."""

    name: str
    header: Header
    data: NDArray[Any]
    missed: int = 0
    """How many frames of this topic the subscriber missed just before this one."""

    @property
    def seq(self) -> int:
        return self.header.seq

    @property
    def meta(self) -> dict[str, Any]:
        return self.header.meta


def pack_header(header: Header) -> bytes:
    return pack(vars(header))


def unpack_frame(name: str, header: bytes | memoryview, payload: bytes | memoryview) -> Frame:
    """Decode a frame. Its array is a view of `payload`."""
    try:
        fields = validate(Header, unpack_map(header))
        needed = math.prod(fields.shape) * np.dtype(fields.dtype).itemsize
        if needed != len(payload):
            raise ValueError(f"its header describes {needed} bytes, its payload has {len(payload)}")
        return Frame(name, fields, np.frombuffer(payload, fields.dtype).reshape(fields.shape))
    except ValueError as error:
        raise ProtocolError(f"bad {name!r} frame: {error}") from None
