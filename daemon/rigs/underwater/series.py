"""Gathering the frames of one turn of the polarizer."""

import re
from pathlib import PurePath
from typing import NamedTuple

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.rigs.underwater.settings import OFF_DEG, UnderwaterProcessing, turn_deg

_NUMBER = re.compile(r"(?:(?<![^_ =])-)?\d+(?:\.\d+)?")


class Shot(NamedTuple):
    acquisition: Acquisition
    angle_deg: float


class Series:
    """A turn runs from the first angle to the last. Frames at other angles are passed over."""

    def __init__(self, settings: UnderwaterProcessing) -> None:
        self._angles, self._source = settings.angles_deg, settings.angle_from
        self._shots: dict[int, Shot] = {}
        self._last_seq: int | None = None

    def add(self, acquisition: Acquisition) -> list[Shot] | None:
        """The whole turn, if this frame ends one. A turn that lost a frame is given up."""
        if self._last_seq != acquisition.seq - 1:
            self._shots = {}
        self._last_seq = acquisition.seq
        angle = self._angle_of(acquisition)
        near = [at for at, a in enumerate(self._angles) if abs(turn_deg(a, angle)) <= OFF_DEG]
        if not near:
            return None
        if near[0] == 0:
            self._shots = {}
        elif not self._shots:
            return None
        self._shots[near[0]] = Shot(acquisition, angle)
        if near[0] < len(self._angles) - 1:
            return None
        shots, self._shots = self._shots, {}
        if missing := [f"{a:g}" for at, a in enumerate(self._angles) if at not in shots]:
            raise ValueError(
                f"no frame at {', '.join(missing)} degrees came between the first angle and the "
                "last; list the angles in processing.angles_deg in the order of the frames"
            )
        return [shots[at] for at in sorted(shots)]

    def _angle_of(self, acquisition: Acquisition) -> float:
        if self._source == "order":
            return self._angles[acquisition.seq % len(self._angles)]
        if self._source == "file name":
            name = str(acquisition.meta.get("file", ""))
            numbers = _NUMBER.findall(PurePath(name).stem)
            if len(numbers) != 1:
                raise ValueError(
                    f"the file name {name!r} must hold one number, the angle; "
                    'otherwise set processing.angle_from = "order"'
                )
            return float(numbers[0])
        if "polarizer_deg" not in acquisition.meta:
            raise ValueError(
                'the frames do not say their angle: set processing.angle_from to "file name" or '
                '"order", or processing.polarizer to "mosaic"'
            )
        return float(acquisition.meta["polarizer_deg"])
