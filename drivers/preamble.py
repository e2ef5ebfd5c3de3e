"""What an oscilloscope says of a segment, and where in it the wanted samples are."""

import math
from typing import NamedTuple, Self

from stokesd.drivers.digitizer import DigitizerSettings
from stokesd.drivers.kinds import Unsupported

_MOST_SURPLUS = 16
"""How many times the wanted samples a segment may hold; the surplus is read and cut off."""
_SLACK = 2.0
"""By how many samples a segment's start may vary, as a trigger falls anywhere between two."""


class Preamble(NamedTuple):
    format: float
    type: float
    points: float
    averages: float
    x_increment: float
    x_origin: float
    x_reference: float
    y_increment: float
    y_origin: float
    y_reference: float

    @property
    def start_s(self) -> float:
        """From the trigger to the first sample."""
        return self.x_origin - self.x_reference * self.x_increment

    def agrees_with(self, other: Self) -> bool:
        shifted = abs(self.start_s - other.start_s) > _SLACK * self.x_increment
        return not shifted and self._replace(x_origin=0) == other._replace(x_origin=0)


class Record(NamedTuple):
    preamble: Preamble
    first: int
    """The sample that is taken `trigger_delay_s` after the trigger."""


def record_of(device: str, seen: Preamble, settings: DigitizerSettings) -> Record:
    """A raw record can reach beyond the screen, on either side."""
    samples, rate_hz = settings.samples, settings.sample_rate_hz
    enough = samples <= seen.points <= _MOST_SURPLUS * samples
    if not (enough and math.isclose(seen.x_increment * rate_hz, 1, rel_tol=1e-4)):
        problem = (
            f"gives {seen.points:g} samples {seen.x_increment:g} s apart, "
            f"not {samples} at {rate_hz:g} Hz"
        )
        raise Unsupported(device, problem, "Set samples and sample_rate_hz to what it gives")
    first, last = (settings.trigger_delay_s - seen.start_s) * rate_hz, int(seen.points) - samples
    if not -_SLACK <= first <= last + _SLACK:
        problem = (
            f"records from {seen.start_s:g} s after the trigger, "
            f"and not from {settings.trigger_delay_s:g} s"
        )
        raise Unsupported(device, problem, "Open it again, or set trigger_delay_s to that")
    return Record(seen, min(max(round(first), 0), last))
