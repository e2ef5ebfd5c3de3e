"""The view from above, built line by line as a raster runs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.viewer.image import span
from stokesd.daemon.viewer.layers import EN_FACE
from stokesd.protocol import Frame


class EnFace:
    """Each A-line's mean power over its unmasked depths, in dB. A line stays masked until its
    B-scan has been seen, and is replaced when the raster comes round again."""

    def __init__(self) -> None:
        self._made_of: tuple[Any, ...] = ()
        self._image: NDArray[np.float32] = np.empty((0, 0), np.float32)
        self._last: Frame | None = None
        self._pitch_um: float | None = None
        self._depths = slice(0)

    def add(self, intensity: Frame, depths: tuple[float, float]) -> None:
        """`depths` are fractions of an A-line."""
        meta, (a_lines, size) = intensity.meta, intensity.data.shape
        if meta.get("scan_pattern") != "raster":
            self._last = None
            return
        self._depths = rows = span(*depths, size)
        made_of = intensity.header.run, meta.get("revision"), meta["scan_lines"], a_lines, rows
        if made_of != self._made_of or self._last is None:
            self._made_of, self._last, self._pitch_um = made_of, None, None
            self._image = np.full((meta["scan_lines"], a_lines), np.nan, np.float32)
        if self._last and (lines := abs(meta["scan_line"] - self._last.meta["scan_line"])):
            moved = (meta[key] - self._last.meta[key] for key in ("scan_x_mm", "scan_y_mm"))
            self._pitch_um = 1e3 * math.hypot(*moved) / lines
        with np.errstate(all="ignore"):
            power = np.exp(intensity.data[:, rows] * np.float32(math.log(10) / 10))
            unmasked = np.count_nonzero(power >= 0, axis=1)
            mean = np.fmax(power, 0, out=power).sum(axis=1) / unmasked
            self._image[meta["scan_line"]] = np.where(mean > 0, 10 * np.log10(mean), np.nan)
        self._last = intensity

    def frame(self) -> Frame | None:
        if self._last is None:
            return None
        meta = self._last.meta
        spacing = {"x": meta.get("spacing_um", {}).get("x"), "line": self._pitch_um}
        depths = [self._depths.start, self._depths.stop - 1]
        update = {
            "shape": self._image.shape,
            "dims": ("line", "x"),
            "meta": {**meta, "spacing_um": spacing, "depths_px": depths},
        }
        return Frame(EN_FACE, self._last.header.model_copy(update=update), self._image.copy())
