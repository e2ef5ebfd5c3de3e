"""The frames of one file."""

import math
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.files import containers
from stokesd.drivers.files.layout import Layout
from stokesd.drivers.files.stored import MAX_FRAME_BYTES, Stored, read_exactly

_TIFFS = (".tif", ".tiff", ".btf")
_PICTURES = (".png", ".bmp")
SUFFIXES = (*containers.SUFFIXES, *_TIFFS, *_PICTURES)

_AXIS_ORDER = ("frame", "channel", "y", "x", "k")
_USUAL_AXES = {1: ("k",), 2: ("x", "k"), 3: ("frame", "x", "k"), 4: ("frame", "channel", "x", "k")}
_BATCH_BYTES, _CHUNK_BATCH_BYTES = 2**25, 2**27


@dataclass(frozen=True)
class Stack:
    count: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int], NDArray[Any]]


def open_stack(path: Path, layout: Layout, files: ExitStack) -> Stack:
    """Readable until `files` is closed."""
    suffix = path.suffix.lower()
    if layout.dtype is not None:
        stack = _binary(path, layout, files)
    elif suffix in containers.SUFFIXES:
        array = containers.open_array(path, layout.variable, files, frames=True)
        if suffix == ".mat" and layout.axes is None:
            raise ValueError(_which_way_round(array.shown_shape))
        stack = _sliced(array, layout.axes)
    elif suffix in _TIFFS:
        stack = _tiff(path, layout, files)
    elif suffix in _PICTURES:
        stack = _picture(path, layout, files)
    else:
        raise ValueError(
            f"its type is none of {' '.join(SUFFIXES)}. If its {path.stat().st_size:,} bytes are "
            "headerless binary, set dtype and shape"
        )
    if stack.dtype.kind not in "uif":
        raise ValueError(f"it holds {stack.dtype} values, but raw frames are real numbers")
    size = math.prod(stack.shape) * stack.dtype.itemsize
    if not stack.count or not size:
        raise ValueError("it holds no frames")
    if size > MAX_FRAME_BYTES:
        raise ValueError(f"a frame of {stack.shape} takes {size} bytes; at most {MAX_FRAME_BYTES}")
    return stack


def _which_way_round(shape: tuple[int, ...]) -> str:
    """MATLAB's users store spectra in rows as well as in columns, and either gives a picture."""
    rest = {2: "", 3: ",frame", 4: ",channel,frame"}.get(len(shape))
    question = f"which axis of {shape} is which? Set axes in MATLAB's order"
    if rest is None:
        return question
    images = f", or y,x{rest} for images" if len(shape) < 4 else ""
    return (
        f"{question}: k,x{rest} if a spectrum has {shape[0]} samples, "
        f"x,k{rest} if it has {shape[1]}{images}"
    )


def _binary(path: Path, layout: Layout, files: ExitStack) -> Stack:
    assert layout.shape is not None
    shape, dtype = layout.shape, layout.stored_type
    stride = layout.frame_header_bytes + math.prod(shape) * dtype.itemsize
    size = path.stat().st_size
    count = layout.frame_count or max(1, round((size - layout.header_bytes) / stride))
    if size != (needed := layout.header_bytes + count * stride):
        raise ValueError(
            f"it has {size} bytes, but {count} frames of {list(shape)} {layout.dtype} "
            f"take {needed}, with {layout.header_bytes} bytes of header and {stride} a frame"
        )
    file = files.enter_context(path.open("rb"))
    channel_axis = {"sample": 2, "line": 1}.get(layout.interleave or "frame", 0)
    stored_shape = (*shape[1 : channel_axis + 1], shape[0], *shape[channel_axis + 1 :])

    def read(index: int) -> NDArray[Any]:
        frame = np.empty(stored_shape, dtype)
        read_exactly(file, layout.header_bytes + index * stride + layout.frame_header_bytes, frame)
        return np.moveaxis(frame, channel_axis, 0)

    return Stack(count, shape, dtype, read)


def _sliced(array: Stored, shown_axes: tuple[str, ...] | None) -> Stack:
    shown_axes = shown_axes or _USUAL_AXES.get(len(array.shape), ())
    if len(shown_axes) != len(array.shape) or not shown_axes:
        raise ValueError(
            f"its array has the shape {array.shown_shape}; axes must name each of those, "
            "as ['frame', 'x', 'k'] or ['frame', 'channel', 'x', 'k'] would"
        )
    axes = shown_axes[::-1] if array.reversed else shown_axes
    order = [axes.index(axis) for axis in _AXIS_ORDER if axis in axes]
    shape = tuple(array.shape[axis] for axis in order if axes[axis] != "frame")
    shape = (1, *shape) if len(shape) == 1 else shape
    if "frame" not in axes:
        whole = (0, 0, array.shape[0])
        return Stack(
            1, shape, array.dtype, lambda _: array.read(*whole).transpose(order).reshape(shape)
        )
    axis, count = order[0], array.shape[order[0]]
    batch = _batch(array, axis)
    held: dict[int, NDArray[Any]] = {}

    def read(index: int) -> NDArray[Any]:
        start = index - index % batch
        if start not in held:
            held.clear()
            held[start] = array.read(axis, start, min(start + batch, count)).transpose(order)
        frame: NDArray[Any] = held[start][index - start].reshape(shape)
        return frame

    return Stack(count, shape, array.dtype, read)


def _batch(array: Stored, axis: int) -> int:
    """Frames that are scattered through the file, or compressed together, are read together."""
    size = max(math.prod(array.shape) // max(array.shape[axis], 1) * array.dtype.itemsize, 1)
    if array.chunks:
        together = array.chunks[axis]
        return math.ceil(together / math.ceil(together * size / _CHUNK_BATCH_BYTES))
    return 1 if axis == 0 else max(1, _BATCH_BYTES // size)


def _grey(picture: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """One channel of a picture `(y, x)` or `(y, x, colour)`."""
    if picture.ndim == 2:
        return picture
    if picture.shape[2] < 3:  # Grey with transparency.
        return picture[..., 0]
    if layout.colour is None and (picture[..., 1:3] != picture[..., :1]).any():
        raise ValueError("it is in colour; set colour to 'red', 'green' or 'blue'")
    return picture[..., ("red", "green", "blue").index(layout.colour or "red")]


def _pages(
    count: int, shape: tuple[int, int], dtype: Any, read: Callable[[int], Any], layout: Layout
) -> Stack:
    """Pictures are frames as they stand, unless `axes` says how to turn or group them."""
    if layout.axes is None:
        return Stack(count, shape, np.dtype(dtype), read)
    axes = tuple(axis for axis in layout.axes if axis != "frame")
    channels = 2 if "channel" in axes else 1
    if len(axes) < 2 or "frame" in layout.axes[1:] or "channel" in axes[1:] or count % channels:
        raise ValueError(
            f"axes cannot describe its {count} pages: rows and columns come last, "
            "and two channels take turns page by page"
        )
    turned = axes[-2:] in (("k", "x"), ("x", "y"))
    shape = shape[::-1] if turned else shape

    def read_frame(index: int) -> NDArray[Any]:
        pages = [read(index * channels + channel) for channel in range(channels)]
        frame = np.stack([page.T if turned else page for page in pages])
        return frame if channels > 1 else np.asarray(frame[0])

    frame_shape = (channels, *shape) if channels > 1 else shape
    return Stack(count // channels, frame_shape, np.dtype(dtype), read_frame)


def _ensure_whole(tiff: Any) -> None:
    """tifffile takes the pages before a cut for all of them. The last one must point nowhere."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    if pointer != bytes(tiff.tiff.offsetsize):
        raise ValueError(f"it is cut short or damaged after page {len(tiff.pages)}")


def _tiff(path: Path, layout: Layout, files: ExitStack) -> Stack:
    import tifffile

    tiff = files.enter_context(tifffile.TiffFile(path))
    first, count = tiff.pages.first, len(tiff.pages)
    shape, dtype = (first.imagelength, first.imagewidth), first.dtype
    if dtype is None or first.imagedepth > 1:
        raise ValueError("its pages are not pictures of a kind that can be read")
    _ensure_whole(tiff)
    imagej = tiff.imagej_metadata or {}
    stated, ome = imagej.get("images", count), re.search(r'SizeC="(\d+)"', tiff.ome_metadata or "")
    channels = int(ome[1]) // first.samplesperpixel if ome else imagej.get("channels", 1)
    if channels > 1 and layout.axes is None:
        raise ValueError(
            f"its pages are {channels} channels; set axes to ['frame', 'channel', 'x', 'k'], "
            "or to ['frame', 'y', 'x'] to take each page as a frame"
        )
    if count == 1 < stated and first.is_contiguous and first.samplesperpixel == 1:
        # ImageJ describes only the first page of a stack beyond 4 GB; the others follow it.
        offset, size = first.dataoffsets[0], first.nbytes
        if (needed := offset + stated * size) > tiff.filehandle.size:
            raise ValueError(
                f"it has {tiff.filehandle.size} bytes, but {stated} pages take {needed}"
            )
        file, stored = files.enter_context(path.open("rb")), dtype.newbyteorder(tiff.byteorder)

        def read_plain(index: int) -> NDArray[Any]:
            page = np.empty(shape, stored)
            read_exactly(file, offset + index * size, page)
            return page

        return _pages(stated, shape, dtype, read_plain, layout)
    if stated != count:
        raise ValueError(f"it should have {stated} pages, but has {count}")

    def read(index: int) -> NDArray[Any]:
        page = tiff.pages[index].aspage()
        if page.shape != first.shape or page.dtype != dtype:
            raise ValueError(f"page {index} is {page.shape} {page.dtype}, unlike the first")
        if not all(page.databytecounts) or not all(page.dataoffsets):
            raise ValueError(f"page {index} lacks some of its data")
        picture = page.asarray(maxworkers=1)
        return _grey(np.moveaxis(picture, 0, -1) if page.axes[0] == "S" else picture, layout)

    return _pages(count, shape, dtype, read, layout)


def _picture(path: Path, layout: Layout, files: ExitStack) -> Stack:
    from PIL import Image

    try:
        image = files.enter_context(Image.open(path, formats=["PNG", "BMP"]))
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from error
    deep = image.mode.startswith("I")
    if not deep and image.format == "PNG" and ";16" in str(image.tile):
        raise ValueError(
            "16-bit colour PNG would lose its lower 8 bits; save it as TIFF or in grey"
        )
    dtype = np.uint16 if deep else np.uint8

    def read(_: int) -> NDArray[Any]:
        plain = deep or image.mode == "L"
        return _grey(np.asarray(image if plain else image.convert("RGBA"), dtype), layout)

    return _pages(1, image.size[::-1], dtype, read, layout)
