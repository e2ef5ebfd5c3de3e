"""One picture for the page: the panels' pixels, and every number shown beside them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stokesd.daemon.viewer.grid import Grid
from stokesd.daemon.viewer.image import Image, Layer
from stokesd.daemon.viewer.layers import find_layer
from stokesd.daemon.viewer.levels import Limits, automatic_limits, quantise
from stokesd.daemon.viewer.measures import statistics
from stokesd.daemon.viewer.messages import Panel, Rectangle, View, encode
from stokesd.daemon.viewer.plots import PLOTS, plot_message
from stokesd.daemon.viewer.scene import Scene
from stokesd.protocol import Frame


def _products(layer: Layer) -> list[str]:
    return [part.product for part in (layer, layer.under) if part]


def needed_products(rig: str, view: View) -> frozenset[str]:
    names = [name for panel in view.panels for name in _products(find_layer(rig, panel.layer))]
    return frozenset(names).union(*(PLOTS[name][0] for name in view.plots if name in PLOTS))


def _require(scene: Scene, frames: Mapping[str, Frame], products: Iterable[str]) -> None:
    """Raises the words that a panel shows instead; none if it is only waiting for a frame."""
    acquisitions = set()
    for name in products:
        if name not in frames:
            raise ValueError(scene.missing.get(name, ""))
        acquisitions.add((frames[name].header.run, frames[name].seq))
    if len(acquisitions) > 1:
        raise ValueError("")


def _plot(name: str, scene: Scene, frames: Mapping[str, Frame], view: View) -> dict[str, Any]:
    products, make = PLOTS[name]
    try:
        _require(scene, frames, products)
        return plot_message(make(scene, frames, view))
    except ValueError as error:
        return {"note": str(error)}


@dataclass
class _Shown:
    """What the page has of one panel."""

    layer: str
    image: Image | None = None
    under: Image | None = None
    sent_as: tuple[Any, ...] = ()
    automatic: dict[str, Limits] = field(default_factory=dict)
    limits: Limits = (0, 1)
    statistics: dict[str, Any] = field(default_factory=dict)

    def automatic_limits(self, part: str, layer: Layer, image: Image) -> Limits:
        limits = automatic_limits(image.values, layer.percentiles, self.automatic.get(part))
        self.automatic[part] = limits
        return limits

    def measured(self, layer: Layer, image: Image, region: Rectangle | None) -> dict[str, Any]:
        if not self.statistics or self.statistics["region"] != region:
            values = image.within(region) if region else image.values
            self.statistics = {**statistics(values, layer.period), "region": region}
        return self.statistics


class Painter:
    """Remembers what the page has, so that moving the cursor sends no pixels."""

    def __init__(self) -> None:
        self._shown: dict[int, _Shown] = {}
        self._layout = 0
        self.frames: Mapping[str, Frame] = {}
        """Those of the last picture."""

    def picture(self, scene: Scene, view: View, plots: bool = True) -> bytes:
        """Without `plots`, the page keeps those that it has."""
        frames = self.frames = scene.at(view.wavelength_nm)
        if view.layout != self._layout:
            self._shown, self._layout = {}, view.layout
        planes: list[bytes] = []
        panels = []
        for at, panel in enumerate(view.panels):
            try:
                panels.append(self._panel(at, panel, scene, view, planes))
            except ValueError as error:
                self._shown.pop(at, None)
                panels.append({"layer": panel.layer, "note": str(error)})
        names = PLOTS.keys() & view.plots
        band = scene.band(view.wavelength_nm)
        message = {
            "type": "picture",
            "layout": view.layout,
            "recording": view.recording,
            "panels": panels,
            "plots": {name: _plot(name, scene, frames, view) for name in names} if plots else None,
            "headers": {frame.name: frame.header for frame in frames.values()},
            "bands": sorted(band.wavelength_nm for band in scene.bands),
            "wavelength_nm": band and band.wavelength_nm,
            "chosen_nm": view.wavelength_nm,
            "newest": scene.newest and scene.newest.model_dump(include={"run", "seq", "time_ns"}),
        }
        return encode(message, *planes)

    def _panel(
        self, at: int, panel: Panel, scene: Scene, view: View, planes: list[bytes]
    ) -> dict[str, Any]:
        layer, frames = find_layer(scene.rig, panel.layer), self.frames
        _require(scene, frames, _products(layer))
        shown = self._shown.get(at)
        if shown is None or shown.layer != panel.layer:
            shown = self._shown[at] = _Shown(panel.layer)
        if shown.image is None or shown.image.frame is not frames[layer.product]:
            shown.image, shown.sent_as, shown.statistics = layer.image(frames), (), {}
            shown.under = layer.under.image(frames) if layer.under else None
        image = shown.image
        (rows, columns), frame = image.values.shape, image.frame
        grid = Grid.of(image.values.shape, panel)
        spacing = frame.meta.get("spacing_um") or {}
        message: dict[str, Any] = {
            "layer": panel.layer,
            "product": frame.name,
            "space": ",".join(image.dims),
            "shape": [columns, rows],
            "spacing_um": [spacing.get(dim) for dim in reversed(image.dims)],
            "unit": frame.header.unit if layer.unit is None else layer.unit,
        }
        if shown.sent_as != (sent_as := (panel.limits, grid)):
            shown.sent_as = sent_as
            shown.limits = panel.limits or shown.automatic_limits("colour", layer, image)
            full_scale = scene.clip[1] if scene.clip and frame.name == "raw" else None
            planes.append(quantise(grid.sample(image.values), shown.limits, full_scale))
            if (under := layer.under) and shown.under:
                limits = under.limits or shown.automatic_limits("brightness", under, shown.under)
                planes.append(quantise(grid.sample(shown.under.values), limits))
            count = 2 if under else 1
            message["pixels"] = {"size": grid.size, "window": grid.window, "planes": count}
        message["limits"] = shown.limits
        row, column = image.pixel(view.cursor or view.point)
        message["reading"] = {"pixel": [column, row], "value": float(image.values[row, column])}
        if at == view.selected:
            region = view.region if view.region_space == message["space"] else None
            message["statistics"] = shown.measured(layer, image, region)
        return message
