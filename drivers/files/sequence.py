"""A file, a folder of files or a recording, as one sequence of raw frames."""

from bisect import bisect_right
from collections import Counter
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.files.layout import Layout
from stokesd.drivers.files.names import files_in, values_in
from stokesd.drivers.files.stacks import Stack, open_stack
from stokesd.drivers.files.stored import reading
from stokesd.drivers.kinds import FrameFormat
from stokesd.protocol.recording import (
    CorruptFrame,
    Entry,
    Recording,
    is_recording,
    open_recording,
)


class Frames(Protocol):
    """Used from one thread at a time."""

    @property
    def format(self) -> FrameFormat: ...

    @property
    def recording(self) -> Recording | None:
        """If the frames are a recording's: it has their settings and calibration."""

    @property
    def files(self) -> list[Path]: ...

    def __len__(self) -> int: ...

    def entry(self, index: int) -> Entry:
        """Known even if the frame is corrupt. `time_ns` is 0 unless it was recorded."""

    def read(self, index: int) -> NDArray[Any]:
        """A read-only frame, or `CorruptFrame`."""

    def close(self) -> None: ...


def open_frames(path: Path, layout: Layout | None = None) -> Frames:
    layout = layout or Layout()
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if is_recording(path):
        if given := [
            key for key in Layout.model_fields if getattr(layout, key) != getattr(Layout(), key)
        ]:
            raise ValueError(
                f"{path} is a recording and describes itself; remove {', '.join(given)}"
            )
        return _Recorded(open_recording(path))
    return _Files(files_in(path, layout) if path.is_dir() else [path], layout)


def recorded_format(recording: Recording, revision: int | None = None) -> FrameFormat:
    raw, frame = recording["raw"], recording.settings(revision).get("frame", {})
    clip = frame.get("clip")
    return FrameFormat(
        raw.shape[1:], raw.dtype.name, clip and (clip[0], clip[1]), frame.get("acquisition", {})
    )


class _Recorded:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.files = [recording.path]
        self.format = recorded_format(recording)
        self._raw = recording["raw"]
        if not len(self._raw):
            raise ValueError(f"{recording.path} holds no frames")

    def __len__(self) -> int:
        return len(self._raw)

    def entry(self, index: int) -> Entry:
        return self._raw.entry(index)

    def read(self, index: int) -> NDArray[Any]:
        if not (entry := self.entry(index)).valid:
            raise CorruptFrame(entry.meta.get("problem", f"frame {index} is marked as invalid"))
        frame = self._raw[index]
        frame.flags.writeable = False
        return frame

    def close(self) -> None:
        pass


class _Files:
    recording = None

    def __init__(self, paths: list[Path], layout: Layout) -> None:
        self.files = paths
        self._layout = layout
        self._open_files = ExitStack()
        self._open: tuple[int, Stack] | None = None
        found: dict[int, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}
        errors = []
        for number in range(len(paths)):
            try:
                stack = self._stack(number)
                found[number] = stack.count, stack.shape, stack.dtype.newbyteorder("=")
            except ValueError as error:
                errors.append(str(error))
        self.close()
        if not found:
            raise ValueError(errors[0])
        # A file that cannot be opened keeps its place, as a file like most of the others.
        usual, self._shape, self._dtype = Counter(found.values()).most_common(1)[0][0]
        counts = [found[number][0] if number in found else usual for number in range(len(paths))]
        self._starts = [0, *accumulate(counts)]
        with reading(paths[0]):
            self.format = FrameFormat(self._shape, self._dtype.name, self._clip())

    def _clip(self) -> tuple[float, float] | None:
        shift, bits = self._layout.bit_shift, self._layout.bits
        if self._dtype.kind == "f":
            if shift:
                raise ValueError(f"bit_shift needs whole numbers, but it holds {self._dtype}")
            return None if bits is None else (0, 2**bits - 1)
        left = 8 * self._dtype.itemsize - shift
        if not 0 < (bits := bits or left) <= left:
            raise ValueError(f"{self._dtype} shifted by {shift} bits has {max(left, 0)} bits left")
        low = -(2 ** (bits - 1)) if self._dtype.kind == "i" else 0
        return low, low + 2**bits - 1

    def __len__(self) -> int:
        return self._starts[-1]

    def _locate(self, index: int) -> tuple[int, int]:
        if not 0 <= index < len(self):
            raise IndexError(f"there are {len(self)} frames, so no frame {index}")
        number = bisect_right(self._starts, index) - 1
        return number, index - self._starts[number]

    def _stack(self, number: int) -> Stack:
        if self._open is None or self._open[0] != number:
            self.close()
            with reading(self.files[number], CorruptFrame):
                self._open = number, open_stack(self.files[number], self._layout, self._open_files)
        return self._open[1]

    def entry(self, index: int) -> Entry:
        layout, file = self._layout, self.files[self._locate(index)[0]].name
        meta = {
            name: values[index // layout.hold.get(name, 1) % len(values)]
            if isinstance(values, tuple)
            else values
            for name, values in layout.meta.items()
        }
        return Entry(index, 0, 0, True, {"file": file, **values_in(file, layout.pattern), **meta})

    def read(self, index: int) -> NDArray[Any]:
        number, within = self._locate(index)
        stack = self._stack(number)
        with reading(self.files[number], CorruptFrame):
            if (stack.shape, stack.dtype.name) != (self._shape, self._dtype.name):
                raise ValueError(
                    f"its frames are {stack.shape} {stack.dtype.name}, "
                    f"but those of the other files are {self._shape} {self._dtype.name}"
                )
            frame = np.ascontiguousarray(stack.read(within), self._dtype).reshape(self._shape)
        if self._layout.bit_shift:
            frame = frame >> self._layout.bit_shift
        frame.flags.writeable = False
        return frame

    def close(self) -> None:
        self._open = None
        self._open_files.close()
