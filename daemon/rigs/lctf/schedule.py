"""The order of a sweep's steps. It knows no hardware, only how long moves take."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from stokesd.protocol.sweep import Sweep

HELD_BYTES = 2 << 30
"""The most that the images of unfinished bands may take."""

MoveTime = Callable[["Step", "Step"], float]


class Step(NamedTuple):
    """One frame. A band has `parts` of them: `average` for each `visit` to an angle."""

    number: int
    repeat: int
    band: int
    visit: int
    part: int
    parts: int
    revisit: bool
    wavelength_nm: float
    waveplate_deg: float

    def meta(self) -> dict[str, Any]:
        """What a processor needs in order to put the frame in its place."""
        role = "revisit" if self.revisit else "light"
        place = {key: getattr(self, key) for key in ("repeat", "band", "visit", "part", "parts")}
        return {"role": role, "step": self.number, **place}


@dataclass(frozen=True)
class Schedule:
    """Blocks of `block` bands, each swept to and fro once for each angle.

    One block of all bands moves the rotator least; blocks of one move the filter least. A block's
    last pass ascends, so that bands complete in order of wavelength.
    """

    plan: Sweep
    """With its angles listed and `revisit` decided."""
    block: int

    @cached_property
    def angles_deg(self) -> list[float]:
        return sorted(self.plan.rotator_deg(0.0))

    @cached_property
    def _ascending(self) -> list[int]:
        return sorted(range(self.bands), key=self.plan.wavelengths_nm.__getitem__)

    @property
    def bands(self) -> int:
        return len(self.plan.wavelengths_nm)

    @property
    def visits(self) -> int:
        return len(self.angles_deg) + bool(self.plan.revisit)

    @property
    def per_repeat(self) -> int:
        return self.bands * self.visits * self.plan.average

    @property
    def order(self) -> str:
        if self.block == self.bands:
            return "angle-outer"
        return "wavelength-outer" if self.block == 1 else f"angle-outer, by {self.block} bands"

    def __len__(self) -> int:
        return self.per_repeat * self.plan.repeats

    def __iter__(self) -> Iterator[Step]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Step:
        plan, angles = self.plan, self.angles_deg
        repeat, rest = divmod(number, self.per_repeat)
        position, shot = divmod(rest, plan.average)
        block, within = divmod(position, self.block * self.visits)
        size = min(self.block, self.bands - block * self.block)
        visit, along = divmod(within, size)
        descending = (self.visits - visit) % 2 == 0
        band = self._ascending[block * self.block + (size - 1 - along if descending else along)]
        # Without a revisit to bring the plate back, the next block starts where this one ends.
        backwards = not plan.revisit and (repeat * math.ceil(self.bands / self.block) + block) % 2
        angle = angles[-1 - visit] if backwards else angles[visit % len(angles)]
        part, parts = visit * plan.average + shot, self.visits * plan.average
        revisit = visit == len(angles)
        return Step(
            number, repeat, band, visit, part, parts, revisit, plan.wavelengths_nm[band], angle
        )

    def move_times_s(self, move_s: MoveTime) -> list[float]:
        """The time to reach each position of one repeat from the one before; 0 for the first."""
        positions = map(self.__getitem__, range(0, self.per_repeat, self.plan.average))
        return [0.0, *(move_s(*pair) for pair in pairwise(positions))]


def arrange(plan: Sweep, pixels: int, move_s: MoveTime) -> Schedule:
    """The schedule that `plan.order` asks for, in blocks small enough for memory."""
    by_band = Schedule(plan, 1)
    fitting = HELD_BYTES // (4 * pixels * by_band.visits)
    if not fitting:
        raise ValueError(
            f"the {by_band.visits} images of one band would take more than {HELD_BYTES >> 30} GiB "
            "of memory; use fewer angles or a smaller region"
        )
    by_angle = Schedule(plan, min(by_band.bands, fitting))
    if plan.order == "fastest":
        return min(by_angle, by_band, key=lambda schedule: sum(schedule.move_times_s(move_s)))
    return by_angle if plan.order == "angle-outer" else by_band
