"""Stokes imaging with a rotating waveplate or polarizer."""

from stokesd.processing.polarimetry.rows import analyzer_rows, polarizer_rows
from stokesd.processing.polarimetry.solve import aolp, dolp, dop, ellipticity, polarization, stokes

__all__ = [
    "analyzer_rows",
    "aolp",
    "dolp",
    "dop",
    "ellipticity",
    "polarization",
    "polarizer_rows",
    "stokes",
]
