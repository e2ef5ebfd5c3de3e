"""A calibration's curves, as one picture. The command line draws it; the daemon never does."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stokesd.protocol import Calibration

Arrays = Mapping[str, Any]

_LINES_IN_A_COLUMN = 18


def _by_channel(axes: Axes, curves: Any) -> None:
    curves = np.atleast_2d(curves)
    for name, curve in zip("HV", curves, strict=False):
        axes.plot(curve, lw=0.8, label=name if len(curves) == 2 else None)


def _background(axes: Axes, arrays: Arrays) -> None:
    _by_channel(axes, arrays["background"])
    axes.set(title="Background", xlabel="sample", ylabel="counts")


def _noise(axes: Axes, arrays: Arrays) -> None:
    background = np.atleast_2d(arrays["background"])
    n = background.shape[-1]
    fixed = np.abs(np.fft.rfft(background * np.hanning(n)))[:, 4 : n // 2] ** 2
    level = 10 * np.log10(fixed.mean(axis=0) + 1e-30)
    axes.plot(np.arange(4, n // 2), level, "0.75", lw=0.6, label="fixed pattern")
    noise = 10 * np.log10(arrays["noise"])
    _by_channel(axes, noise)
    axes.set(title="Noise", xlabel="bin", ylabel="dB", ylim=(noise.min() - 5, noise.max() + 50))


def _resampling(axes: Axes, arrays: Arrays) -> None:
    axes.plot(arrays["resampling"] - np.arange(len(arrays["resampling"])))
    axes.set(title="Departure from a linear sweep", xlabel="wavenumber index", ylabel="samples")


def _dispersion(axes: Axes, arrays: Arrays) -> None:
    axes.plot(arrays["dispersion"])
    axes.set(title="Dispersion correction", xlabel="wavenumber index", ylabel="rad")


def _mirrors(axes: Axes, arrays: Arrays) -> None:
    profiles = arrays["mirror_profiles"]
    levels = 20 * np.log10(profiles / profiles.max() + 1e-6)
    for i, (label, colour) in enumerate((("raw", "0.6"), ("corrected", "C0"))):
        axes.plot(levels[:, i].max(axis=0), colour, lw=0.8, label=label)
    axes.set(title="Mirrors", xlabel="bin", ylabel="dB", ylim=(-60, 3))


def _mismatch(axes: Axes, curves: Mapping[str, Any]) -> None:
    for i, (name, curve) in enumerate(curves.items()):
        axes.plot(np.unwrap(np.angle(curve)), f"C{i}", label=f"{name} phase")
        axes.plot(np.log(np.abs(curve)), f"C{i}--", label=f"{name} log size")


def _by_wavenumber(axes: Axes, arrays: Arrays) -> None:
    _mismatch(axes, {"qHV": arrays["q_hv"], "q12": arrays["q_12"]})
    axes.set(title="Mismatch by wavenumber", xlabel="wavenumber index", ylabel="rad, neper")


def _by_depth(axes: Axes, arrays: Arrays) -> None:
    elements = arrays["q_depth"].reshape(len(arrays["q_depth"]), -1).T[1:]
    _mismatch(
        axes, dict(zip(("H2", "V1", "V2") if len(elements) > 1 else "V", elements, strict=True))
    )
    axes.set(title="Mismatch by depth, against H1", xlabel="depth (px)", ylabel="rad, neper")


_PANELS: dict[str, Callable[[Axes, Arrays], None]] = {
    "background": _background,
    "noise": _noise,
    "resampling": _resampling,
    "dispersion": _dispersion,
    "mirror_profiles": _mirrors,
    "q_hv": _by_wavenumber,
    "q_depth": _by_depth,
}


def plot_calibration(calibration: Calibration, lines: list[str], path: Path) -> None:
    """Draw a panel for each curve, and `lines` of text in the last."""
    panels = [draw for name, draw in _PANELS.items() if name in calibration.arrays]
    rows = len(panels) // 2 + 1
    figure = Figure((11, 3 * rows + 1), layout="constrained")
    for place, draw in enumerate(panels, 1):
        axes = figure.add_subplot(rows, 2, place)
        draw(axes, calibration.arrays)
        if axes.get_legend_handles_labels()[1]:
            axes.legend(fontsize=7, ncols=3)
    text = figure.add_subplot(rows, 2, len(panels) + 1)
    text.axis("off")
    for column, start in enumerate(range(0, len(lines), _LINES_IN_A_COLUMN)):
        words = "\n".join(lines[start : start + _LINES_IN_A_COLUMN])
        text.text(column / 2, 1, words, va="top", size=7, parse_math=False, clip_on=True)
    with path.open("xb") as file:
        figure.savefig(file, format="png", dpi=100)
