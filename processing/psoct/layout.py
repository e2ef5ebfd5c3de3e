"""What the kernel is told, and where it keeps things. Part of stokesd.processing.jit's cache key.

A block is `WIDTH` neighbouring depths of one A-line, and a slot is one float32 for each of them.
"""

from typing import NamedTuple

# Slots that are summed over the window, in groups of nine. The first 16 are the covariance.
NOISE = 16  # the trace of its noise
POWER_SQUARED = 17
VARIANCES = 18  # Eq. 35-38
CONDITIONAL_VARIANCES = 22  # Eq. 39-42
COUNT = 26
GROUP = 9
# Slots of results.
BROKEN = 27  # NaN where the pixel's own input is not finite, else its SNR; in the end NaN or 0
EIGENVALUES = 28
SAMPLES = 32
ENTROPY = 33
PROBABILITIES = 34
RETARDATIONS = 38
EXPECTED_RETARDATION = 42
OPTIC_AXIS = 43
AXIS_VECTOR = 44
DIATTENUATION = 47
DOPU = 48
SNR = 49
NOISE_ENTROPIES = 51
STATE_ANGLE = 55
PIXELS = 56  # in the window
CONTRAST = 57  # the variance of their power, over its squared mean
COMPONENTS = 58  # four interleaved Jones matrices
SLOTS = 91  # odd, which spreads blocks over the sets of the cache


class Plan(NamedTuple):
    """One call's settings, as plain numbers."""

    window_x: int = 1
    window_z: int = 1
    separation: int = 0
    """Zero pairs each pixel with its A-line's reference matrix."""
    input_order: bool = False
    norm_weighting: bool = False
    threshold: float = 0.0
    noise_unit: float = 0.0
    """What the noise powers were divided by; zero for no noise."""
    subtract_noise: bool = False
    groups: int = 2
    """How many groups of slots are summed."""
    min_signal_to_noise: float = 0.0
    small_sample: bool = False
    oversampling: float = 1.0
    """How many pixels make one independent sample."""
    entropy: bool = False
    noise_entropy: bool = False
    states: bool = False
    components: int = 0
    """How many eigenvectors are wanted."""
    matrices: bool = False
    axis: bool = False
    axis_plane: tuple[float, float, float, float, float, float] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
