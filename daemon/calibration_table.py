"""The `[calibration]` table: a calibration file, curves of the lab's own, or both."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from stokesd.daemon.rigs import find_rig
from stokesd.drivers.files import (
    Curve,
    ResamplingCurve,
    read_curve,
    read_dispersion,
    source_indices,
)
from stokesd.drivers.kinds import FrameFormat
from stokesd.drivers.replay import Replay
from stokesd.protocol import Calibration, CommandError
from stokesd.protocol.strict import Strict

if TYPE_CHECKING:
    from stokesd.daemon.config import Config
    from stokesd.daemon.devices import Devices
    from stokesd.daemon.host import Host

_LIGHT_NM = (200, 5000)


class CalibrationTable(Strict):
    file: Path | None = None
    automatic: bool = True
    """Without a file: calibrate a simulated bench, or take a recording's own calibration."""
    resampling: ResamplingCurve | None = None
    dispersion: Curve | None = None
    background: Curve | None = None
    wavelength_nm: Curve | None = None

    def apply(self, rig: str, format: FrameFormat, found: Calibration | None) -> Calibration | None:
        """The file, or else what was `found` automatically, with the curves laid over it."""
        base = Calibration.load(self.file) if self.file else found if self.automatic else None
        curves = self._curves(format.shape[-1])
        if not curves:
            return base
        base = base or Calibration(rig)
        files = {name: curve.path.name for name, curve in self if isinstance(curve, Curve)}
        return replace(
            base, arrays={**base.arrays, **curves}, report={**base.report, "curves": files}
        )

    def _curves(self, samples: int) -> dict[str, NDArray[Any]]:
        curves = {}
        if self.resampling:
            curves["resampling"] = source_indices(self.resampling, samples)
        if self.dispersion:
            curves["dispersion"] = read_dispersion(self.dispersion)
        if self.background:
            curves["background"] = read_curve(self.background)
        if self.wavelength_nm:
            light = curves["wavelength_nm"] = read_curve(self.wavelength_nm)
            if light.min() < _LIGHT_NM[0] or light.max() > _LIGHT_NM[1]:
                raise ValueError(
                    f"{self.wavelength_nm.path}: {light[0]:g} to {light[-1]:g} are not wavelengths "
                    "in nanometres; set scale, such as 1000 for micrometres"
                )
        for name, values in curves.items():
            needed = (
                len(curves.get("resampling", ())) or samples if name == "dispersion" else samples
            )
            if name != "resampling" and len(values) != needed:
                path = getattr(self, name).path
                raise ValueError(f"{path} has {len(values)} values, but {name} needs {needed}")
        return curves


def load_calibration(config: Config, devices: Devices) -> Calibration | None:
    table, source, found = config.calibration, devices.frame_source, None
    if table.automatic and not table.file:
        if isinstance(source, Replay):
            found = source.calibration
        elif source.name in devices.on_table:
            found = find_rig(config.rig).calibrate_bench(config.simulation, config.processing)
    return table.apply(config.rig, source.format, found)


def follow_replay(host: Host) -> None:
    """Have a replayed recording's calibration change where it did when it was recorded."""

    def change() -> None:
        if host.config.calibration.automatic and not host.config.calibration.file:
            try:
                host.use_calibration(load_calibration(host.config, host.devices))
            except CommandError as error:
                raise ValueError(f"the recording's next calibration is refused: {error}") from error

    if isinstance(source := host.devices.frame_source, Replay):
        source.on_calibration = change
