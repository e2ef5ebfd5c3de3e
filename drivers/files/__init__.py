"""Readers for the files that labs have. Frames are read on demand; nothing is unpickled."""

from stokesd.drivers.files.curves import (
    Curve,
    ResamplingCurve,
    read_curve,
    read_dispersion,
    source_indices,
)
from stokesd.drivers.files.layout import Layout
from stokesd.drivers.files.sequence import Frames, open_frames, recorded_format

__all__ = [
    "Curve",
    "Frames",
    "Layout",
    "ResamplingCurve",
    "open_frames",
    "read_curve",
    "read_dispersion",
    "recorded_format",
    "source_indices",
]
