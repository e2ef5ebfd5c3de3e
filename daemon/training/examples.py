"""What a one-shot model learns from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.oneshot.network import Floats
from stokesd.processing.polarimetry import analyzer_rows
from stokesd.processing.polarimetry.radiometry import same_scene
from stokesd.protocol.model import Trained
from stokesd.protocol.recording import Track, is_recording, list_recordings, open_recording

CROP_PX = 80
_MAX_CROPS = 3000
_SAME_ROW = 0.01


class Example(NamedTuple):
    """One band of one target."""

    shot: Floats
    stokes: Floats
    row: NDArray[np.float64]


class Crops(NamedTuple):
    shots: Floats
    """`(n, y, x)`"""
    stokes: Floats
    """`(4, n, y, x)`"""


def crops(examples: Iterable[Example], count: int, rng: np.random.Generator) -> Crops:
    """Random squares from `count` examples, few enough for memory."""
    kept = []
    for shot, stokes, _ in examples:
        height, width = (min(CROP_PX, side - 4) for side in shot.shape)
        share = min(_MAX_CROPS / count, 4 * shot.size / (height * width))
        for _ in range(int(share + rng.random())):
            y, x = rng.integers(np.subtract(shot.shape, (height, width)) + 1)
            box = np.s_[..., y : y + height, x : x + width]
            kept.append(np.concatenate([shot[box][None], stokes[box]]))
    kept = [crop for crop in kept if np.isfinite(crop[0]).mean() > 0.5]
    if not kept:
        raise ValueError("most pixels of the training sweeps are saturated or dark")
    stack = np.stack(kept, axis=1)
    return Crops(stack[0], stack[1:])


def sweeps_in(places: Iterable[Path]) -> list[Path]:
    """Each recording once, so that none can be both trained on and held out."""
    found: set[Path] = set()
    for place in places:
        inside = [] if is_recording(place) else list_recordings(place)
        found.update(path.resolve() for path in inside or [place])
    return sorted(found)


@dataclass(frozen=True)
class RecordedTargets:
    """Sweeps, each of one target, seen as a plate at `waveplate_deg` would have seen them.

    The shot is worked out from the measured Stokes image and the calibrated plate of its band.
    """

    paths: Sequence[Path]
    waveplate_deg: float

    def __len__(self) -> int:
        return sum(len(self._track(path)) for path in self.paths)

    def __iter__(self) -> Iterator[Example]:
        for path in self.paths:
            track = self._track(path)
            for index, _, row in self._bands(track):
                stokes = track[index]
                yield Example(np.tensordot(row.astype(np.float32), stokes, 1), stokes, row)

    def without(self, others: Self) -> Self:
        """Less the sweeps of a target that `others` show too, which would flatter their scores."""
        views = [self._view(path) for path in others.paths]

        def is_new(path: Path) -> bool:
            view = self._view(path)
            return not any(same_scene(other, view) for other in views)

        return replace(self, paths=list(filter(is_new, self.paths)))

    def _view(self, path: Path) -> Floats:
        """The first band through three analyzers, one above the other."""
        track = self._track(path)
        stokes = track[next(self._bands(track))[0]]
        return np.concatenate(stokes[0] + stokes[1:])

    def validity(self, architecture: str) -> Trained:
        """What a model of these sweeps holds for. They must agree in bands, optics and unit."""
        described = [self._describe(path, architecture) for path in self.paths]
        first = described[0]
        for path, other in zip(self.paths, described, strict=True):
            if other.wavelengths_nm != first.wavelengths_nm:
                raise ValueError(f"{path} has other bands than {self.paths[0]}")
            if other.unit != first.unit or not np.allclose(other.rows, first.rows, 0, _SAME_ROW):
                raise ValueError(f"{path} has another calibration than {self.paths[0]}")
        if len({self._track(path).shape[1:] for path in self.paths}) > 1:
            raise ValueError("the sweeps differ in the size of their images")
        return first.model_copy(update={"simulated": any(each.simulated for each in described)})

    def _describe(self, path: Path, architecture: str) -> Trained:
        track = self._track(path)
        rows = {round(nm, 1): tuple(row.tolist()) for _, nm, row in self._bands(track)}
        if not rows:
            raise ValueError(f"{path} has no complete band")
        meta = track.entry(next(self._bands(track))[0]).meta
        return Trained(
            architecture=architecture,
            waveplate_deg=self.waveplate_deg,
            polarizer_deg=meta["polarizer_deg"],
            wavelengths_nm=tuple(sorted(rows)),
            rows=tuple(rows[nm] for nm in sorted(rows)),
            unit=track.unit,
            simulated=bool(meta.get("simulated")),
        )

    def _bands(self, track: Track) -> Iterator[tuple[int, float, NDArray[np.float64]]]:
        for index in range(len(track)):
            if (entry := track.entry(index)).valid:
                meta = entry.meta
                axis_deg = self.waveplate_deg + meta["zero_deg"]
                row = analyzer_rows(axis_deg, meta["polarizer_deg"], meta["retardance_deg"])[0]
                yield index, meta["wavelength_nm"], row

    @staticmethod
    def _track(path: Path) -> Track:
        recording = open_recording(path)
        if recording.rig != "lctf":
            raise ValueError(f"{path} is a recording of the {recording.rig} rig, not a sweep")
        if "stokes" not in recording:
            raise ValueError(f"{path} has no measured band; complete that sweep, or move it away")
        return recording["stokes"]
