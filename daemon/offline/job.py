"""What to process, and how: an input, a rig, and a setup for each stretch of frames."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from stokesd.daemon.acquisition import Setup
from stokesd.daemon.calibration_table import CalibrationTable
from stokesd.daemon.config import check_products, overlaid, parse_config
from stokesd.daemon.config_file import anchored, read_toml
from stokesd.daemon.offline.sweep_files import SweepFiles, ensure_geometry_is_stated
from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs import RIGS, find_rig
from stokesd.drivers.files import Frames, Layout, open_frames, recorded_format
from stokesd.drivers.kinds import FrameFormat
from stokesd.drivers.replay import ReplaySettings
from stokesd.protocol import Calibration
from stokesd.protocol.recording_store import to_json
from stokesd.protocol.strict import M, validate
from stokesd.protocol.version import VERSION


@dataclass(frozen=True)
class Recipe:
    """All that a setup is made from."""

    rig: str
    revision: int
    processing: BaseModel
    format: FrameFormat
    calibration: Calibration | None

    def setup(self, threads: int | None) -> Setup:
        return find_rig(self.rig).setup(
            self.processing, self.format, self.calibration, revision=self.revision, threads=threads
        )


@dataclass(frozen=True)
class Stretch:
    """Consecutive frames that one processor saw, or will see."""

    frames: range
    recipe: Recipe
    lookback: int | None


@dataclass(frozen=True)
class Job:
    source: Path
    layout: Layout
    frames: Frames
    rig: Rig
    stretches: Sequence[Stretch]
    products: frozenset[str]
    threads: int | None

    def fingerprint(self) -> str:
        """Equal for two jobs that give the same result, so that one can finish the other."""
        digest = hashlib.sha256()
        facts: list[Any] = [VERSION, self.rig.name, sorted(self.products), self.layout.model_dump()]
        recording = self.frames.recording
        files = [] if recording is not None else list(self.frames.files)
        facts += [recording is not None and recording.id, len(self.frames)]
        for stretch in self.stretches:
            recipe = stretch.recipe
            facts += [stretch.frames.start, recipe.processing.model_dump(mode="json")]
            facts += [recipe.calibration and recipe.calibration.description()]
            files += [value for _, value in recipe.processing if isinstance(value, Path)]
            for name, values in sorted(
                recipe.calibration.arrays.items() if recipe.calibration else ()
            ):
                digest.update(name.encode() + values.tobytes())
        facts += [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        digest.update(to_json(facts).encode())
        return digest.hexdigest()


def plan_job(
    source: Path,
    *,
    config_file: Path | None = None,
    rig: str | None = None,
    products: Sequence[str] = (),
    layout: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Job:
    """`source` is a file, a folder, a recording, or a configuration that replays one of those.

    A recording brings its own settings, revision by revision. A configuration replaces them, and
    `overrides`, by dotted key, are laid over either. Close the job's `frames` afterwards.
    """
    if source.suffix.lower() == ".toml":
        config_file = source
    tables = ("processing.", "calibration.")
    changes = overlaid(
        {},
        {k if k.startswith(tables) else f"processing.{k}": v for k, v in (overrides or {}).items()},
    )
    values: dict[str, Any] = {}
    stated: dict[str, Any] = {}
    table = CalibrationTable()
    if config_file is not None:
        values = read_toml(config_file)
        try:
            config = parse_config(values, config_file.parent)
        except ValueError as error:
            raise ValueError(f"{config_file}: {error}") from None
        if rig is not None and rig.lower() != config.rig:
            raise ValueError(f"{config_file} is for the {config.rig} rig, not for {rig}")
        rig, table, threads = config.rig, config.calibration, threads or config.threads
        products = products or config.products or ()
        values = config.processing.model_dump(exclude_unset=True)
        for device in config.devices.values():
            if isinstance(device.settings, ReplaySettings):
                stated = device.settings.model_dump(include=set(Layout.model_fields))
                source = device.settings.path if source == config_file else source
        if source == config_file:
            raise ValueError(f"{source} replays no file: name an input, and this after --config")
    table = _changed(
        CalibrationTable, table.model_dump(), changes.get("calibration"), "calibration"
    )
    described = validate(Layout, overlaid(stated, layout or {}), "layout")
    frames = open_frames(source, described)
    try:
        if rig is None and frames.recording is None:
            raise ValueError(f"which rig made {source}? Give --config, or --rig {'|'.join(RIGS)}")
        found = find_rig(rig or (frames.recording.rig if frames.recording is not None else ""))
        if frames.recording is None:
            frames = _as_the_rig_needs(found, frames, source, described)

        def processing(stored: Mapping[str, Any]) -> BaseModel:
            given = stored if config_file is None else values
            return _changed(found.Processing, given, changes.get("processing"), "processing")

        stretches, wanted = _stretches(frames, found, table, processing, tuple(products))
        if isinstance(frames, SweepFiles):
            ensure_geometry_is_stated(stretches[0].recipe.processing)
    except BaseException:
        frames.close()
        raise
    return Job(source, described, frames, found, stretches, wanted, threads)


def _as_the_rig_needs(rig: Rig, frames: Frames, source: Path, layout: Layout) -> Frames:
    if rig.name == "lctf":
        return SweepFiles(frames)
    if rig.name != "psoct" or len(frames.format.shape) == 3:
        return frames
    if layout.dtype is not None:
        raise ValueError("the psoct rig needs two channels: set shape to [2, x, k], and interleave")
    if layout.axes is None and len(frames) == 2 * len(frames.files):
        frames.close()  # Each file's two arrays of spectra can only be its channels.
        return open_frames(source, layout.model_copy(update={"axes": ("channel", "x", "k")}))
    raise ValueError(
        f"the psoct rig needs two channels, and {source} reads as {len(frames)} frames of "
        f"{frames.format.shape}: set axes to say which is the channel, or use the oct rig"
    )


def _changed(model: type[M], values: Mapping[str, Any], changes: Any, where: str) -> M:
    """Paths in `changes` were typed on a command line, so they start from the current folder."""

    def merged(old: Any, new: Any) -> Any:
        if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
            return new
        return {**old, **{key: merged(old.get(key), value) for key, value in new.items()}}

    return anchored(validate(model, merged(values, changes or {}), where), Path.cwd())


def _stretches(
    frames: Frames,
    rig: Rig,
    table: CalibrationTable,
    processing: Callable[[Mapping[str, Any]], BaseModel],
    products: tuple[str, ...],
) -> tuple[list[Stretch], frozenset[str]]:
    """Every setup is tried now, so that hours of work do not end at a bad one."""
    check_products(rig, products)
    recording, edges = frames.recording, [0, len(frames)]
    if recording is not None:
        revisions = recording["raw"].column("revision")[: len(frames)]
        edges[1:1] = (np.flatnonzero(np.diff(revisions)) + 1).tolist()
    stretches, wanted = [], set(products or rig.default_products)
    calibrations: dict[str | None, Calibration | None] = {}
    for start, stop in pairwise(edges):
        revision, format, stored, where = frames.entry(start).revision, frames.format, {}, None
        if recording is not None:
            format = recorded_format(recording, revision)
            if recording.rig == rig.name:
                stored = recording.settings(revision).get("processing", {})
            where = recording.attributes["calibration"].get(str(revision))
        if where not in calibrations:
            own = recording.calibration(revision) if recording is not None else None
            calibrations[where] = table.apply(rig.name, format, own)
        recipe = Recipe(rig.name, revision, processing(stored), format, calibrations[where])
        processor = recipe.setup(1).processor
        for name in sorted(wanted.intersection(processor.refused)):
            wanted.remove(name)
            if products or not wanted:
                raise ValueError(f"no {name} from frame {start} on: {processor.refused[name]}")
        stretches.append(Stretch(range(start, stop), recipe, processor.lookback))
    return stretches, frozenset(wanted)
