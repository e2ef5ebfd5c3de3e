"""What a file does not say about itself, and its user must."""

import re
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from stokesd.drivers.kinds import Settings

Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
_Sizes = BeforeValidator(
    lambda text: re.split(r"[x\N{MULTIPLICATION SIGN} ]+", text) if isinstance(text, str) else text
)
Axis = Annotated[Literal["frame", "channel", "y", "x", "k"], Lower]
SampleType = Annotated[
    Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"], Lower
]


class Container(Settings):
    """Where in a file the numbers are."""

    variable: str | None = None
    """In `.npz`, MATLAB or HDF5, if there are several: `spectra`, `scan.raw` or `scan/raw`."""
    dtype: SampleType | None = None
    """Makes the file a headerless binary one."""
    byte_order: Annotated[Literal["little", "big"], Lower] = "little"
    header_bytes: NonNegativeInt = 0

    @property
    def stored_type(self) -> np.dtype[np.generic]:
        return np.dtype(self.dtype).newbyteorder("<" if self.byte_order == "little" else ">")

    @model_validator(mode="after")
    def _binary_keys_need_dtype(self) -> Self:
        binary = ("byte_order", "header_bytes", "frame_header_bytes", "shape", "interleave")
        for key in (*binary, "frame_count", "complex_parts"):
            field = type(self).model_fields.get(key)
            if self.dtype is None and field and getattr(self, key) != field.default:
                raise ValueError(f"{key} describes a headerless binary file, which needs dtype too")
        return self


class Layout(Container):
    """How a file, or each file of a folder, holds its frames."""

    pattern: str | None = None
    """Which files of a folder to read, such as `*_c.bmp`. A `{field}` goes into `meta`."""
    axes: tuple[Axis, ...] | None = None
    """The array's axes, in the order that NumPy or MATLAB shows them."""
    shape: Annotated[tuple[PositiveInt, ...], _Sizes] | None = Field(
        None, min_length=2, max_length=3
    )
    """Of one frame of a binary file: `[x, k]`, `[channel, x, k]` or `[y, x]`."""
    frame_count: PositiveInt | None = None
    """How many frames a binary file must hold."""
    frame_header_bytes: NonNegativeInt = 0
    interleave: Annotated[Literal["sample", "line", "frame"], Lower] | None = None
    """How often a binary file changes from one channel to the next."""
    bit_shift: int = Field(0, ge=0, le=31)
    """Shift right by so many bits: 4 for 12-bit samples at the top of 16."""
    bits: int | None = Field(None, ge=1, le=32)
    """The converter's resolution, from which saturation is judged; by default all the bits."""
    colour: Annotated[Literal["red", "green", "blue"], Lower] | None = None
    """The channel to take from colour pictures."""
    meta: dict[str, float | Annotated[tuple[float, ...], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Values for each frame, such as angles. A list repeats when it runs out."""
    hold: dict[str, PositiveInt] = Field(default_factory=dict)
    """For how many frames each value of a list in `meta` holds, if not for one."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.hold.keys() - self.meta.keys():
            raise ValueError(f"hold names {name}, which meta does not have")
        if self.axes is not None:
            rest = sorted(axis for axis in self.axes if axis != "frame")
            known = (["k"], ["k", "x"], ["channel", "k", "x"], ["x", "y"])
            if rest not in known or self.axes.count("frame") > 1:
                raise ValueError(
                    "axes must be, in any order: x and k, or channel, x and k, or y and x; "
                    "and frame, if the file holds several"
                )
        if self.dtype is None:
            return self
        if self.shape is None:
            raise ValueError("set shape too, such as [800, 2048] for frames of 800 spectra")
        if self.axes is not None:
            raise ValueError("a binary file is described by shape and interleave, not by axes")
        if (len(self.shape) == 3) != (self.interleave is not None):
            raise ValueError(
                "set interleave ('sample', 'line' or 'frame') if shape is [channel, x, k], "
                "and only then"
            )
        return self
