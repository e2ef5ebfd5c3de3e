"""Polarization-sensitive OCT, from a Jones field (x, z, 2, 2) to images."""

from stokesd.processing.psoct.estimate import cloude_pottier
from stokesd.processing.psoct.powers import intensity, stokes_vectors
from stokesd.processing.psoct.results import Polarimetry
from stokesd.processing.psoct.speckle import independent_separation, speckle_correlation

__all__ = [
    "Polarimetry",
    "cloude_pottier",
    "independent_separation",
    "intensity",
    "speckle_correlation",
    "stokes_vectors",
]
