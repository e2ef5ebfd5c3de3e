"""The visible-light OCT paper's Fig. 2 and its scores, with the true error beside them."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from stokesd.processing.random_matrix import ballistic, cnr, psnr, separate_ballistic
from stokesd.sim.oct import Fundus
from stokesd.sim.oct.fundus import BIN_UM, monte_carlo_scan
from tests.random_matrix.oracle import gain_db, scan
from tests.random_matrix.scans import fundus_scan, real_scans

RANKS = {"rank 1": 1, "test": "test", "default": None}
SHOWN_UM = 500


def decibels(power):
    return 10 * np.log10(np.maximum(power, 1e-30))


def show(axes, title, image_db, width_um, span_db=45):
    top = np.quantile(image_db, 0.999)
    extent = (-width_um / 2, width_um / 2, SHOWN_UM, 0)
    axes.imshow(image_db.T, cmap="gray", vmin=top - span_db, vmax=top, extent=extent, aspect="auto")
    axes.set(title=title, xlabel="x (um)", ylabel="depth (um)")


def phantom(axes, fundus):
    faces = np.cumsum([0, *fundus.thicknesses_um])
    for name, top, bottom, colour in zip(
        ("retina", "pigment epithelium", "choroid", "sclera"),
        faces, faces[1:], ("wheat", "black", "rosybrown", "gainsboro"), strict=False,
    ):  # fmt: skip
        axes.axhspan(top, bottom, color=colour, label=name)
    for shrink, colour in (1, "salmon"), (1 + 2 * fundus.wall_fraction, "darkred"):
        axes.add_patch(Circle((0, faces[1] / 2), fundus.vessel_um / 2 / shrink, color=colour))
    axes.set(title="(a) Phantom", xlim=(-200, 200), ylim=(SHOWN_UM, 0), ylabel="depth (um)")
    axes.legend(loc="lower center", fontsize=8)


def figure_2(path, photons):
    figure = Figure(figsize=(12, 10), layout="constrained")
    a, b, c, d, e, f, g, h, i = figure.subplots(3, 3).ravel()
    phantom(a, Fundus())
    traced = monte_carlo_scan(Fundus(), np.linspace(-200, 200, 128), photons)
    print(f"Ballistic to multiple, over the B-scan: {traced[0].sum() / traced[1].sum():.0f} to 1\n")
    traced = traced[..., : int(SHOWN_UM / BIN_UM)]
    show(b, "(b) Ballistic photons", decibels(traced[0]), 400)
    show(c, "(c) Multiply scattered photons", decibels(traced[1]), 400)

    fundus = fundus_scan(spacing_um=0.4, a_lines=1000, photons=4 * photons, snr_db=35)
    shown = (fundus.depth_um >= 0) & (fundus.depth_um < SHOWN_UM)
    hybrid = fundus.ballistic + fundus.multiple
    parts = separate_ballistic(hybrid, rank=1)
    fields = {"ballistic": fundus.ballistic, "multiple": fundus.multiple}
    for name, field in {**fields, "rank 1": parts.ballistic, "remainder": parts.remainder}.items():
        power = np.mean(abs(field[450:550, shown]) ** 2, axis=0)
        top = np.mean(abs(hybrid[450:550, shown][:, 2:8]) ** 2)
        d.plot(fundus.depth_um[shown], decibels(power / top), label=name, linewidth=1)
    d.set(title="(d) Through the vessel", xlabel="depth (um)", ylabel="dB", ylim=(-55, 15))
    beside = np.concatenate([traced[:, :32], traced[:, -32:]], axis=1).sum(axis=1)[:, :140]
    for name, power in zip(fields, beside, strict=True):
        e.plot(np.arange(140) * BIN_UM, power / beside.sum(axis=0), label=name)
    e.set(title="(e) Share of the signal, beside the vessel", xlabel="depth (um)")
    for name, field in {**fields, "hybrid": hybrid}.items():
        values = separate_ballistic(field).eigenvalues[450:550].mean(axis=0)
        f.semilogy(
            range(1, 8),
            np.maximum(values / parts.eigenvalues[450:550, 0].mean(), 1e-7),
            "o-",
            label=name,
        )
    f.set(title="(f) Eigenvalues", xlabel="order")
    for axes in d, e, f:
        axes.legend(fontsize=8)

    parts = separate_ballistic(fundus.measured)
    images = {
        "Measured": fundus.measured,
        "Default": parts.ballistic,
        "Its remainder": parts.remainder,
    }
    for axes, (name, field) in zip((g, h, i), images.items(), strict=True):
        show(axes, name, decibels(abs(field[:, shown]) ** 2), 400)
    figure.savefig(path, dpi=75)


def scores(lines, filtered, signal, background):
    return [
        score(filtered, signal, background) - score(lines, signal, background)
        for score in (psnr, cnr)
    ]


def tables():
    print("| Speckle scan: true error, dB gained |", " | ".join(RANKS), "|")
    for name, blur, options in (
        ("Oversampled", 8, {}),
        ("Oversampled, 1 rad of jitter", 8, {"jitter": 1}),
        ("The same, disturbance blurred by 0.5", 8, {"jitter": 1, "sideways": 0.5}),
        ("The same, disturbance blurred by 1", 8, {"jitter": 1, "sideways": 1}),
        ("Blur of 2", 2, {}),
        ("Undersampled", 0.5, {}),
    ):
        truth, lines = scan(blur, **options)
        gains = (gain_db(truth, lines, ballistic(lines, rank=rank)) for rank in RANKS.values())
        print(f"| {name} |", " | ".join(f"{gain:.1f}" for gain in gains), "|")

    print("\n| Fundus: true error / PSNR / CNR, dB gained |", " | ".join(RANKS), "|")
    for name, count, spacing_um in (
        ("Circle", 8192, 0.36), ("Raster", 512, 0.8), ("Undersampled raster", 512, 5.8),
    ):  # fmt: skip
        fundus = fundus_scan(a_lines=count, spacing_um=spacing_um)
        top, bottom = np.searchsorted(fundus.depth_um, (0, 200))
        regions, cells = (np.s_[:, top:bottom], np.s_[:, 20 : top - 10]), []
        for rank in RANKS.values():
            filtered = ballistic(fundus.measured, rank=rank)
            true = gain_db(fundus.ballistic, fundus.measured, filtered)
            gains = true, *scores(fundus.measured, filtered, *regions)
            cells.append(" / ".join(f"{gain:.1f}" for gain in gains))
        print(f"| {name}, {count} A-lines {spacing_um} um apart |", " | ".join(cells), "|")


def real(folder, path):
    scans, tissue, empty = list(real_scans(folder)), np.s_[:, 60:120], np.s_[:, 350:500]
    figure = Figure(figsize=(12, 5), layout="constrained")
    first, *others = figure.subplots(1, 4)
    top = decibels(abs(scans[0][:, 10:]).max() ** 2)
    style = {"cmap": "gray", "vmin": top - 45, "vmax": top, "aspect": "auto"}
    first.imshow(decibels(abs(scans[0].T) ** 2), **style)
    print("\n| Real B-scans | tissue power kept | PSNR | CNR |")
    for axes, (name, rank) in zip(others, RANKS.items(), strict=True):
        pairs = [(lines, ballistic(lines, rank=rank)) for lines in scans]
        kept = np.mean(
            [np.sum(abs(b[tissue]) ** 2) / np.sum(abs(a[tissue]) ** 2) for a, b in pairs]
        )
        peak, contrast = np.mean([scores(*pair, tissue, empty) for pair in pairs], axis=0)
        print(f"| {name} | {kept:.0%} | {peak:+.1f} | {contrast:+.1f} |")
        axes.imshow(decibels(abs(pairs[0][1].T) ** 2), **style)
        axes.set_title(name)
    figure.savefig(path, dpi=75)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.visible_oct_figure", description=__doc__)
    parser.add_argument("output", type=Path, help="the picture to write")
    parser.add_argument("--photons", type=int, default=100_000, help="for each A-line")
    parser.add_argument("--real-data", type=Path, help="also filter its oct-spectra")
    options = parser.parse_args()
    figure_2(options.output, options.photons)
    tables()
    if options.real_data:
        real(options.real_data, options.output.with_stem(options.output.stem + "-real"))
