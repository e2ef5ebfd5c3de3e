"""Estimating all four Stokes images from one shot, which cannot measure any of them."""

from stokesd.processing.oneshot.baselines import affine, fit_affine, minimum_norm, trivial, twist
from stokesd.processing.oneshot.network import Network, Weights
from stokesd.processing.oneshot.scores import Scores

__all__ = [
    "Network",
    "Scores",
    "Weights",
    "affine",
    "fit_affine",
    "minimum_norm",
    "trivial",
    "twist",
]
