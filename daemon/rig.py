"""What a kind of instrument tells the daemon about itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import BaseModel

from stokesd.daemon.acquisition import Acquisition, Processor, Setup
from stokesd.daemon.ports import Service
from stokesd.daemon.stream import Stream
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.protocol import Calibration
from stokesd.protocol.strict import Strict

if TYPE_CHECKING:
    from stokesd.daemon.host import Host
    from stokesd.sim.bench import Bench


class Rig(ABC):
    """Holds no state. Its package also has `rig.toml`, the commented configuration of its demo."""

    name: ClassVar[str]
    products: ClassVar[Mapping[str, str]]
    """Each with a line of description; `raw` too. No name is a prefix of another."""
    default_products: ClassVar[tuple[str, ...]]
    kinds: ClassVar[frozenset[Kind]]
    """The kinds of device that it can use."""
    Processing: ClassVar[type[BaseModel]]
    """The `[processing]` table: all that a processor depends on. It can change during a run."""
    Acquiring: ClassVar[type[BaseModel]] = Strict
    """The `[acquisition]` table, such as a scan pattern or a sweep. It changes between runs."""
    Simulation: ClassVar[type[BaseModel]]
    """The `[simulation]` table."""

    @abstractmethod
    def raw_dims(self, format: FrameFormat) -> tuple[str, ...]:
        """Name the axes of a raw frame, or raise `ValueError` if the rig cannot use such frames."""

    @abstractmethod
    def processor(
        self,
        processing: Any,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> Processor:
        """A fresh processor, or `ValueError`. Needs no device: offline work calls it too."""

    @abstractmethod
    def bench(self, simulation: Any) -> Bench: ...

    def calibrate_bench(self, simulation: Any, processing: Any) -> Calibration | None:
        """Calibrate a simulated bench from its frames, as a user would a real one."""
        return None

    def start(self, host: Host, frames: int | None) -> str:
        """Carry out `start`, and return the run's id."""
        return host.start_run(Stream(host.devices.frame_source), frames=frames)

    def demo(self, scratch: Path | None) -> Mapping[str, Any]:
        """How `demo` departs from `rig.toml`, by dotted key.

        `scratch` is a folder that goes away with the demo; None if the user asked to record.
        """
        return {}

    def services(self, host: Host) -> Sequence[Service]:
        return ()

    def warm(self, setup: Setup) -> None:
        """Compile every kernel that `setup` can need. Its processor is thrown away afterwards."""
        low, high = setup.format.clip or (0, 100)
        noise = np.random.default_rng(0).uniform(0.4, 0.6, setup.format.shape) * (high - low) + low
        data = noise.astype(setup.format.dtype)
        data.flags.writeable = False
        Acquisition(0, 0, data, {}, setup).products(frozenset(self.products))

    def setup(
        self,
        processing: BaseModel,
        format: FrameFormat,
        calibration: Calibration | None,
        *,
        revision: int = 0,
        threads: int | None = None,
    ) -> Setup:
        """Check that the parts suit each other, and make their processor."""
        dims = self.raw_dims(format)
        if calibration is not None:
            calibration.ensure_fits(self.name, format.acquisition)
        processor = self.processor(processing, format, calibration, threads)
        return Setup(revision, processing, calibration, format, dims, processor)

    def template(self) -> str:
        return (files(f"stokesd.daemon.rigs.{self.name}") / "rig.toml").read_text("utf-8")
