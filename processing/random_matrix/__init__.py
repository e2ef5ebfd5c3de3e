"""Random-matrix separation of ballistic light in OCT, and the scores that judge it."""

from stokesd.processing.random_matrix.scores import cnr, psnr
from stokesd.processing.random_matrix.separation import (
    Rank,
    Separation,
    ballistic,
    separate_ballistic,
)

__all__ = ["Rank", "Separation", "ballistic", "cnr", "psnr", "separate_ballistic"]
