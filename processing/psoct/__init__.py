"""Polarization-sensitive OCT, from a Jones field (x, z, 2, 2) to images.

A field of one input state is (x, z, 2, 1). Equation numbers are those of Yamanari et al., Biomed.
Opt. Express 7, 3551 (2016).
"""

from stokesd.processing.psoct.coherent import coherent_filter
from stokesd.processing.psoct.composites import composite
from stokesd.processing.psoct.cumulative import (
    circular_retardation,
    cumulative_retardation,
    dopu,
    effective_snr,
)
from stokesd.processing.psoct.decomposition import Decomposition, decompose
from stokesd.processing.psoct.estimate import cloude_pottier, prepare_cloude_pottier
from stokesd.processing.psoct.moving import MovingWindow
from stokesd.processing.psoct.physical import AxisPlane, birefringence, fit_axis_plane
from stokesd.processing.psoct.powers import intensity, stokes_vectors
from stokesd.processing.psoct.results import Polarimetry
from stokesd.processing.psoct.speckle import independent_separation, speckle_correlation
from stokesd.processing.psoct.structure import attenuation, surface

__all__ = [
    "AxisPlane",
    "Decomposition",
    "MovingWindow",
    "Polarimetry",
    "attenuation",
    "birefringence",
    "circular_retardation",
    "cloude_pottier",
    "coherent_filter",
    "composite",
    "cumulative_retardation",
    "decompose",
    "dopu",
    "effective_snr",
    "fit_axis_plane",
    "independent_separation",
    "intensity",
    "prepare_cloude_pottier",
    "speckle_correlation",
    "stokes_vectors",
    "surface",
]
