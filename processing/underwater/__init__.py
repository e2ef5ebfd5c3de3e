"""Removing backscatter from images taken through a linear polarizer in turbid water."""

from stokesd.processing.underwater.descattering import (
    Descattered,
    Descatterer,
    Method,
    descatter,
)
from stokesd.processing.underwater.mosaic import SONY_MOSAIC_DEG, decode_mosaic

__all__ = ["SONY_MOSAIC_DEG", "Descattered", "Descatterer", "Method", "decode_mosaic", "descatter"]
