"""Pictures with axes and a colour bar, on one scale for all frames."""

import math
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray
from PIL import Image

from stokesd.daemon.offline.selection import Selection, new_file

_FRACTIONS = ("entropy", "cumulative_entropy", "eigenvalues", "dopu", "dop", "dolp")
_ORIENTATIONS = ("aolp", "optic_axis")
_COMPOSITES = {"composite_entropy": "entropy", "composite_retardation": "retardation (rad)"}
"""What the hue of each RGB product shows."""
_MASKED = "#4fa58f"
"""A green that none of the colour maps has."""
_SAMPLED_FRAMES, _SAMPLED_PIXELS = 12, 20_000
_PANEL_INCHES = 5.0

Scale = tuple[str, float, float]
"""A colour map and its limits."""


def _shown(selection: Selection, index: int) -> NDArray[Any]:
    pictures = selection.pictures(selection.frame(index))
    if "rgb" in selection.track.dims:
        return np.asarray(np.moveaxis(np.nan_to_num(pictures).clip(0, 1), 0, -1)[None])
    with np.errstate(divide="ignore"):
        return 20 * np.log10(abs(pictures)) if pictures.dtype.kind == "c" else pictures


def _scales(selection: Selection, limits: tuple[float, float] | None) -> list[Scale]:
    name, indices = selection.track.name, selection.indices
    if "rgb" in selection.track.dims:  # The rigs' composites: 0 to 1 as this map's colours.
        return [("plasma", 0, 1)]
    samples = []
    for index in indices[:: math.ceil(len(indices) / _SAMPLED_FRAMES)]:
        flat = (pictures := _shown(selection, index)).reshape(len(pictures), -1)
        samples.append(flat[:, :: flat.shape[1] // _SAMPLED_PIXELS + 1].astype(float))
    scales = []
    for channel, values in zip(selection.channel_names(), np.hstack(samples), strict=True):
        finite = values[np.isfinite(values)]
        low, high = np.percentile(finite, [1, 99.8]) if finite.size else (0, 1)
        if name in _FRACTIONS:
            scale: Scale = "inferno", 0, 1
        elif name in _ORIENTATIONS:
            start = -np.pi / 2 if finite.size and finite.min() < 0 else 0
            scale = "twilight", start, start + np.pi
        elif "retardation" in name or name in ("birefringence", "diattenuation"):
            scale = "inferno", 0, high
        elif name == "ellipticity" or channel.startswith(("S1", "S2", "S3")):
            scale = "RdBu_r", -max(-low, high), max(-low, high)
        else:
            scale = "gray", low, high
        scales.append((scale[0], *limits) if limits else scale)
    return scales


def _panels(selection: Selection, scales: list[Scale]) -> tuple[Figure, list[AxesImage]]:
    track = selection.track
    names = selection.channel_names()[: len(scales)]
    sizes = dict(zip(track.dims, track.shape[1:], strict=True))
    steps = [track.spacing_um.get(dim, 0) / 1000 for dim in selection.plane]
    height, width = (
        sizes[dim] * (step or 1) for dim, step in zip(selection.plane, steps, strict=True)
    )
    true_aspect = all(steps) or (selection.plane == ("y", "x") and not any(steps))
    ratio = min(max(height / width, 0.3), 1.5) if true_aspect else 0.7
    columns = 1 if len(names) == 1 else 2
    rows = math.ceil(len(names) / columns)
    size = (columns * (_PANEL_INCHES + 1.6), rows * (_PANEL_INCHES * ratio + 0.9) + 0.3)
    figure = Figure(figsize=size, dpi=150, layout="compressed")
    unit = "magnitude, dB" if track.dtype.kind == "c" else track.unit
    label = f"{track.name} ({unit})" if unit else track.name
    label = _COMPOSITES.get(track.name, label)
    images = []
    for at, (colours, low, high) in enumerate(scales):
        axes = figure.add_subplot(rows, columns, at + 1)
        image = axes.imshow(
            np.zeros((1, 1)),
            cmap=matplotlib.colormaps[colours].with_extremes(bad=_MASKED),
            vmin=low,
            vmax=high,
            extent=(0, width, height, 0),
            aspect="equal" if true_aspect else "auto",
            interpolation_stage="rgba",  # The mean of two angles can be neither.
        )
        labels = [
            f"{d} ({'mm' if s else 'pixels'})" for d, s in zip(selection.plane, steps, strict=True)
        ]
        axes.set(ylabel=labels[0], xlabel=labels[1], title=names[at] if len(names) > 1 else "")
        figure.colorbar(image, label=label)
        images.append(image)
    return figure, images


def _title(selection: Selection, index: int) -> str:
    entry = selection.track.entry(index)
    band = entry.meta.get("wavelength_nm")
    facts = [
        selection.recording.attributes.get("sample", ""),
        f"frame {index}",
        f"{band:g} nm" if isinstance(band, int | float) else "",
        selection.caveat,
        "" if entry.valid and index not in selection.damaged else "INVALID",
    ]
    return ", ".join(filter(None, facts))


def export_png(
    selection: Selection, folder: Path, limits: tuple[float, float] | None = None
) -> list[Path]:
    """One picture for each frame. Complex values are shown as their magnitude in dB."""
    track, paths = selection.track, []
    figure, images = _panels(selection, _scales(selection, limits))
    canvas: Any = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # Of a sample's name; it shows as a box.
        # Axes and colour bars take longest, and are drawn once.
        first = _title(selection, selection.indices[0])
        title = figure.suptitle(first, parse_math=False, animated=True)
        canvas.draw()
        unchanging = canvas.copy_from_bbox(figure.bbox)
        for index in selection.indices:
            canvas.restore_region(unchanging)
            for image, picture in zip(images, _shown(selection, index), strict=True):
                image.set_data(picture)
                for artist in (image, *image.axes.spines.values()):
                    figure.draw_artist(artist)
            title.set_text(_title(selection, index))
            figure.draw_artist(title)
            paths.append(folder / f"{track.name}-{index:0{len(str(len(track)))}d}.png")
            with new_file(paths[-1]) as draft:
                drawn = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
                drawn.save(draft, "png", compress_level=1, dpi=(figure.dpi, figure.dpi))
            selection.advance()
    return paths
