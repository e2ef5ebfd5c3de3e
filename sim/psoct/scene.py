"""What lies in the beam, pixel by pixel. Maps are `(z, x)`, so that a depth is one row."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Grid:
    """The pixels that a sample is asked to fill, and where things stand meanwhile."""

    x: Array
    """Lateral positions, from -0.5 to 0.5 over the whole scan."""
    depths: int
    scan_y_mm: float
    rotator_deg: float
    frame: int


@dataclass(frozen=True)
class Medium:
    """A scattering volume. Label 0 is empty space."""

    names: tuple[str, ...]
    labels: Array
    backscatter: Array
    """Signal over noise, as a ratio, before attenuation and roll-off."""
    attenuation_per_mm: Array
    birefringence: Array
    axis: Array
    diattenuation_per_mm: Array
    cross_share: Array
    """The share of the scattered power in each of the two depolarizing channels."""


@dataclass(frozen=True)
class Reflector:
    """A flat specular surface, seen through a linear retarder."""

    depth_px: float
    snr_db: float
    retardation: float = 0.0
    """Double-pass."""
    axis: float = 0.0


@dataclass(frozen=True)
class Scene:
    medium: Medium | None = None
    reflectors: tuple[Reflector, ...] = ()
