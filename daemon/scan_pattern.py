"""Line, raster and circular scans, as paths for a pair of galvos."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from stokesd.drivers.kinds import Scan, Settings

MAX_POINTS = 1 << 24


class ScanPattern(Settings):
    """Where the beam goes. A frame is one line or one circle."""

    pattern: Literal["line", "raster", "circle"] = "line"
    width_mm: float = Field(6.0, gt=0, description="Length of a line, or diameter of the circle")
    height_mm: float = Field(6.0, gt=0, description="Extent of a raster across its lines")
    lines: int = Field(64, ge=2, le=16384, description="Lines in a raster")
    center_mm: tuple[float, float] = (0.0, 0.0)
    angle_deg: float = Field(0.0, description="Turns the pattern from the fast axis to the slow")
    bidirectional: bool = Field(False, description="Take every second line on the way back")
    flyback_fraction: float = Field(
        0.25, gt=0, le=4, description="Time between lines, as a fraction of a line"
    )
    lag_s: float = Field(0.0, ge=0, le=0.01, description="How far the mirrors trail their command")
    stall_s: float = Field(
        1.0, gt=0, le=60, description="The shutter closes when a frame is this late"
    )

    @model_validator(mode="after")
    def _circles_go_one_way(self) -> Self:
        if self.bidirectional and self.pattern == "circle":
            raise ValueError("a circle cannot be bidirectional")
        return self


@dataclass(frozen=True)
class ScanPlan:
    """A pattern laid out for one detector. Frames count from the start of the first volume."""

    pattern: ScanPattern
    a_lines: int
    rate_hz: float

    def __post_init__(self) -> None:
        if self.a_lines < 2:
            raise ValueError(f"a scan needs frames of at least 2 A-lines, not {self.a_lines}")
        if self.period * self._cycle > MAX_POINTS:
            raise ValueError(
                f"a scan of {self._cycle} lines of {self.period} points, flyback included, "
                f"is over the limit of {MAX_POINTS} points"
            )

    @property
    def lines(self) -> int:
        return self.pattern.lines if self.pattern.pattern == "raster" else 1

    @property
    def period(self) -> int:
        """Points from one frame to the next. An odd flyback would swap alternating states."""
        return self.a_lines + 2 * max(1, round(self.pattern.flyback_fraction * self.a_lines / 2))

    @property
    def step_mm(self) -> float:
        """The distance between A-lines."""
        circle = self.pattern.pattern == "circle"
        return self.pattern.width_mm * (math.pi if circle else 1.0) / self.a_lines

    def backward(self, frame: int) -> bool:
        """Whether this frame's A-lines are taken in reverse order."""
        return self.pattern.bidirectional and frame % 2 == 1

    def position(self, frame: int) -> dict[str, Any]:
        """What a frame says of its place. The coordinates are those of its middle."""
        volume, line = divmod(frame, self.lines)
        x, y = self._middles_mm[line]
        return {
            "scan_pattern": self.pattern.pattern,
            "scan_volume": volume,
            "scan_line": line,
            "scan_lines": self.lines,
            "scan_backward": self.backward(frame),
            "scan_x_mm": x,
            "scan_y_mm": y,
            "scan_angle_deg": self.pattern.angle_deg,
            "scan_step_mm": self.step_mm,
        }

    def continuous(self, first: int) -> Scan:
        """The whole pattern, beginning with the flyback to frame `first`."""
        frames = range(first, first + self._cycle)
        path = self._command([self._period_mm(frame - 1, frame) for frame in frames])
        return Scan(path, self.rate_hz, self.period, self.a_lines)

    def single(self, frame: int, rehearsals: int) -> Scan:
        """One frame's line over and over, gated only after some `rehearsals`."""
        path = self._command([self._period_mm(frame, frame)] * (rehearsals + 1))
        return Scan(path, self.rate_hz, path.shape[1], self.a_lines, lead_in=rehearsals > 0)

    @cached_property
    def _middles_mm(self) -> list[list[float]]:
        offsets = [[0.0] * self.lines, [self._offset_mm(line) for line in range(self.lines)]]
        middles: list[list[float]] = self._placed(np.array(offsets)).T.tolist()
        return middles

    @property
    def _cycle(self) -> int:
        """Frames after which the path repeats."""
        return math.lcm(self.lines, 2 if self.pattern.bidirectional else 1)

    def _offset_mm(self, frame: int) -> float:
        return (frame % self.lines - (self.lines - 1) / 2) * self.pattern.height_mm / self.lines

    def _frame_mm(self, frame: int) -> NDArray[np.float64]:
        """The beam's place at each A-line, before the pattern is turned and centred."""
        steps = np.arange(self.a_lines)
        if self.pattern.pattern == "circle":
            angle = 2 * np.pi * steps / self.a_lines
            return np.stack([f(angle) * self.pattern.width_mm / 2 for f in (np.cos, np.sin)])
        along = (steps - (self.a_lines - 1) / 2) * self.step_mm
        across = np.full(self.a_lines, self._offset_mm(frame))
        return np.stack([-along if self.backward(frame) else along, across])

    def _period_mm(self, previous: int, frame: int) -> NDArray[np.float64]:
        """A flyback that is continuous in position and speed (cubic Hermite), then the frame."""
        left, right = self._frame_mm(previous)[:, -2:], self._frame_mm(frame)
        span = self.period - self.a_lines + 1
        t = np.arange(1, span) / span
        flyback = (
            left[:, 1:] * (1 + 2 * t) * (1 - t) ** 2
            + np.diff(left) * span * t * (1 - t) ** 2
            + right[:, :1] * t**2 * (3 - 2 * t)
            + np.diff(right[:, :2]) * span * t**2 * (t - 1)
        )
        return np.concatenate([flyback, right], axis=1)

    def _placed(self, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        angle = math.radians(self.pattern.angle_deg)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        placed: NDArray[np.float64] = turn @ points_mm + np.array(self.pattern.center_mm)[:, None]
        return placed

    def _command(self, periods: list[NDArray[np.float64]]) -> NDArray[np.float64]:
        """The command runs ahead by the lag, so that the mirrors are where the gate expects."""
        path = self._placed(np.concatenate(periods, axis=1))
        whole, part = divmod(self.pattern.lag_s * self.rate_hz, 1.0)
        path = np.roll(path, -int(whole), axis=1)
        return (1 - part) * path + part * np.roll(path, -1, axis=1)
