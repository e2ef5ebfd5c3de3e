"""The curves below the images. Each is plain data that the page draws the same way."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stokesd.daemon.viewer.image import Image, Layer, Values
from stokesd.daemon.viewer.layers import LAYERS
from stokesd.daemon.viewer.measures import balance_db, highest_peak, noise_floor_db
from stokesd.daemon.viewer.messages import View
from stokesd.daemon.viewer.scene import Scene
from stokesd.protocol import Frame

Frames = Mapping[str, Frame]

_MAX_UNCERTAINTY = 0.03
"""Of a descattered image that can still be trusted; see docs/methods/underwater.md."""


@dataclass
class Plot:
    x_label: str
    y_label: str
    x: Values
    series: dict[str, Values]
    facts: dict[str, str] = field(default_factory=dict)
    warning: str = ""
    y_limits: tuple[float, float] | None = None
    x_marks: list[float] = field(default_factory=list)
    y_marks: list[float] = field(default_factory=list)
    solid: list[bool] | None = None
    """Draws each point, hollow where false."""


def _rounded(value: float, digits: int) -> str:
    """To so many significant digits, and never with an exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _saturation(plot: Plot, raw: Frame) -> Plot:
    if fraction := raw.meta.get("saturation"):
        plot.warning = f"Saturated: {_rounded(100 * fraction, 2)}%"
    return plot


def spectrum(scene: Scene, frames: Frames, view: View) -> Plot:
    raw = frames["raw"].data
    raw = raw.reshape(-1, *raw.shape[-2:])
    lines = raw[:, min(int(view.point[0] * raw.shape[1]), raw.shape[1] - 1)]
    series = dict(zip("HV" if len(raw) == 2 else ["spectrum"], lines, strict=False))
    plot = Plot("sample", "counts", np.arange(raw.shape[-1]), series)
    if scene.clip:
        plot.y_marks = list(scene.clip)
        used = (float(raw.max()) - float(raw.min())) / np.ptp(scene.clip)
        plot.facts["range used"] = f"{used:.0%}"
    if len(raw) == 2 and math.isfinite(balance := balance_db(raw)):
        plot.facts["balance H/V"] = f"{balance:+.1f} dB"
    return _saturation(plot, frames["raw"])


def a_line(scene: Scene, frames: Frames, view: View) -> Plot:
    image = Layer("", "intensity").image(frames)
    column = image.pixel(view.point)[1]
    profile = image.values[:, column]
    step, unit = _step(image, 0)
    plot = Plot(f"depth ({unit})", "dB", step * np.arange(len(profile)), {"intensity": profile})
    floor = noise_floor_db(image.values[:, max(0, column - 16) : column + 16])
    if peak := highest_peak(profile):
        plot.x_marks = [step * peak.depth_px]
        plot.facts["peak"] = f"{step * peak.depth_px:.{3 if unit == 'mm' else 1}f} {unit}"
        if math.isfinite(peak.width_px):
            width = f"{1e3 * step * peak.width_px:.1f} µm"
            plot.facts["width"] = width if unit == "mm" else f"{peak.width_px:.2f} px"
        if math.isfinite(floor):
            plot.y_marks = [floor]
            plot.facts["SNR"] = f"{peak.height_db - floor:.1f} dB"
    return plot


def histogram(scene: Scene, frames: Frames, view: View) -> Plot:
    raw = frames["raw"].data
    step = int(math.sqrt(raw.size / 20_000)) | 1
    sample = raw[..., ::step, ::step]
    sample = sample[np.isfinite(sample)]
    brightest = float(np.fmax.reduce(raw, axis=None))
    full = scene.clip[1] + 1 if scene.clip else float(np.nan_to_num(brightest)) or 1.0
    counts, edges = np.histogram(sample, 128, (min(0.0, full - 1), full))
    middles, shares = (edges[:-1] + edges[1:]) / 2, 100 * counts / max(sample.size, 1)
    plot = Plot("counts", "% of pixels", middles, {"pixels": shares})
    if scene.clip:
        plot.x_marks = [scene.clip[1]]
        plot.facts["brightest"] = f"{brightest / scene.clip[1]:.0%}"
    if exposure_s := frames["raw"].meta.get("exposure_s"):
        plot.facts["exposure"] = f"{_rounded(1e3 * exposure_s, 4)} ms"
    return _saturation(plot, frames["raw"])


def _point_spectrum(scene: Scene, frames: Frames, view: View) -> tuple[Plot, Values]:
    """Of the bands that are like the one shown, which those of the sweep before may not be."""

    def kind(frame: Frame) -> tuple[Any, ...]:
        return frame.name, frame.header.unit, frame.data.shape

    shown = LAYERS["lctf"]["s0"].image(frames)
    row, column = shown.pixel(view.point)
    bands = [band for band in scene.bands if kind(band.frames["stokes"]) == kind(shown.frame)]
    bands.sort(key=lambda band: band.wavelength_nm)
    stokes = np.array([band.frames["stokes"].data[:, row, column] for band in bands])
    plot = Plot(
        "nm",
        "",
        np.array([band.wavelength_nm for band in bands]),
        {},
        {"pixel": f"x {column}, y {row}"},
        x_marks=[shown.frame.meta["wavelength_nm"]],
        solid=[band.current for band in bands],
    )
    if shown.frame.name == "estimated_stokes":
        plot.warning = "estimated"
    return plot, stokes.reshape(len(bands), len(shown.frame.data)).T


def stokes_spectrum(scene: Scene, frames: Frames, view: View) -> Plot:
    plot, stokes = _point_spectrum(scene, frames, view)
    with np.errstate(all="ignore"):
        layers = (LAYERS["lctf"][f"s{k}"] for k in range(1, len(stokes)))
        plot.series = {layer.title: layer.pick(stokes) for layer in layers}
    plot.y_limits, plot.y_marks = (-1.1, 1.1), [0]
    return plot


def s0_spectrum(scene: Scene, frames: Frames, view: View) -> Plot:
    plot, stokes = _point_spectrum(scene, frames, view)
    plot.series, plot.y_label = {"S₀": stokes[0]}, frames["stokes"].header.unit
    return plot


def before_and_after(scene: Scene, frames: Frames, view: View) -> Plot:
    before, after = (LAYERS["underwater"][key].image(frames) for key in ("s0", "descattered"))
    row = after.pixel(view.point)[0]
    step, unit = _step(after, 1)
    series = {"before": before.values[row], "after": after.values[row]}
    x = step * np.arange(after.values.shape[1])
    plot, meta = Plot(f"x ({unit})", after.frame.header.unit, x, series), after.frame.meta
    if all(isinstance(meta.get(key), float) for key in ("p", "d", "clipped_fraction")):
        plot.facts = {
            "p": f"{meta['p']:.3f}",
            "d": f"{math.degrees(meta['d']):.1f}°",
            "clipped": f"{meta['clipped_fraction']:.1%}",
        }
    if (uncertainty := meta.get("uncertainty")) is not None:
        plot.facts["uncertainty"] = f"{uncertainty:.1%}"
        if not uncertainty <= _MAX_UNCERTAINTY:
            plot.warning = "Too uncertain to measure"
    return plot


def _step(image: Image, axis: int) -> tuple[float, str]:
    spacing_um = (image.frame.meta.get("spacing_um") or {}).get(image.dims[axis])
    return (spacing_um / 1e3, "mm") if spacing_um else (1.0, "px")


PLOTS: dict[str, tuple[tuple[str, ...], Callable[[Scene, Frames, View], Plot]]] = {
    "spectrum": (("raw",), spectrum),
    "a_line": (("intensity",), a_line),
    "histogram": (("raw",), histogram),
    "stokes_spectrum": (("stokes",), stokes_spectrum),
    "s0_spectrum": (("stokes",), s0_spectrum),
    "before_and_after": (("stokes", "descattered"), before_and_after),
}
"""Each with the products that it needs."""


def plot_message(plot: Plot) -> dict[str, Any]:
    return vars(plot) | {
        "x": plot.x.tolist(),
        "series": {name: values.tolist() for name, values in plot.series.items()},
    }
