"""Fig. 6 and 7, and the entropy's bias in tissue: from raw fringes, through the `psoct` rig."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.rigs.psoct.rig import RIG
from stokesd.daemon.rigs.psoct.settings import PsOctProcessing
from stokesd.daemon.validation.study import Array, Finding, Study, panels
from stokesd.processing import psoct
from stokesd.sim.psoct import PsOctBench, PsOctSimulation, Scatterer

_METHODS: dict[str, dict[str, Any]] = {
    "uncorrected": {"noise_correction": "none", "small_sample": False},
    "the paper's correction": {"noise_correction": "paper"},
    "the paper's settings": {"preset": "paper"},
    "default": {},
}


class Laboratory:
    """A simulated bench with all its faults, calibrated as a real one would be."""

    def __init__(self, seed: int, a_lines: int = 800) -> None:
        self.simulation = PsOctSimulation(seed=seed, a_lines=a_lines)
        self.bench = PsOctBench(self.simulation)
        self._calibration = RIG.calibrate_bench(self.simulation, PsOctProcessing())

    def products(self, bench: PsOctBench, *names: str, **settings: Any) -> dict[str, Array]:
        processing = PsOctProcessing(pixel_um=self.simulation.pixel_um, **settings)
        setup = RIG.setup(processing, bench.format, self._calibration)
        made = Acquisition(0, 0, bench.frame(), {}, setup).products(frozenset(names))
        return {product.name: product.data for product in made}


def _show(
    plot: Any, image: Array, title: str, limits: tuple[float, float], colours: str = "plasma"
) -> None:
    shown = plot.imshow(
        image.swapaxes(0, 1),
        cmap=colormaps[colours].with_extremes(bad="black"),
        vmin=limits[0],
        vmax=limits[1],
        aspect="auto",
    )
    plot.set(title=title, xticks=[], yticks=[])
    if image.ndim == 2:
        plot.figure.colorbar(shown, pad=0.01)


def eye(laboratory: Laboratory) -> Study:
    bench = laboratory.bench
    paper = laboratory.products(
        bench, "intensity", "attenuation", "retardation", "entropy", preset="paper"
    )
    plain = laboratory.products(bench, "entropy", preset="paper", **_METHODS["uncorrected"])
    ours = laboratory.products(bench, "entropy", "retardation")
    figure, axes = panels(5, 2, (10, 11))
    top, rate = float(np.nanquantile(paper["intensity"], 0.999)), paper["attenuation"]
    _show(axes[0], paper["intensity"], "(a) intensity (dB)", (top - 45, top), "gray")
    _show(axes[1], np.log10(rate.clip(0.01)), "(b) log10 of attenuation (1/mm)", (-1, 1), "gray")
    rows = (
        ("(c) local retardation (rad)", paper["retardation"], 0.6, "(d)"),
        ("(e) entropy, uncorrected", plain["entropy"], 1.0, "(f)"),
        ("(g) entropy, the paper's corrections", paper["entropy"], 1.0, "(h)"),
        ("(i) entropy, stokesd's defaults", ours["entropy"], 1.0, "(j)"),
    )
    for (title, image, most, letter), (left, right) in zip(
        rows, axes[2:].reshape(-1, 2), strict=True
    ):
        _show(left, image, title, (0, most))
        _show(right, psoct.composite(image, rate, limits=(0, most)), f"{letter} with (b)", (0, 1))
    truth, findings = bench.truth(), []
    entropy = truth.local_entropy(4)
    for tissue in "cornea", "sclera", "pigment epithelium":
        inside = truth.mask(tissue) & np.isfinite(entropy) & (truth.snr_db > 10)
        for name, image in (
            ("true", entropy),
            ("the paper's settings", paper["entropy"]),
            ("default", ours["entropy"]),
        ):
            findings.append(
                Finding(f"{tissue}: median entropy, {name}", float(np.nanmedian(image[inside])))
            )
    return Study("fig6", figure, findings)


def filters(laboratory: Laboratory) -> Study:
    bench = laboratory.bench
    paper = laboratory.products(bench, "jones", "retardation", preset="paper")
    field = psoct.coherent_filter(paper["jones"], (1, 3))
    # Each pixel's own local matrix, weighted by its amplitude, and then averaged coherently.
    local = psoct.cloude_pottier(field, separation=2, window=(1, 1), outputs=["local_jones"])
    amplitude = np.sqrt(psoct.intensity(field))[..., None, None]
    averaged = psoct.coherent_filter(local.local_jones * amplitude, (5, 3))
    coherent = psoct.cloude_pottier(averaged, separation=None, window=(1, 1)).retardation
    coherent[np.isnan(paper["retardation"])] = np.nan
    figure, axes = panels(1, 2, (10, 2.6))
    _show(axes[0], coherent, "(a) coherent Gaussian filter (rad)", (0, 0.6))
    _show(axes[1], paper["retardation"], "(b) Cloude-Pottier decomposition (rad)", (0, 0.6))
    pigment = bench.truth().mask("pigment epithelium")
    findings = [
        Finding(f"false retardation of pigment, {name}, rad", float(np.nanmedian(image[pigment])))
        for name, image in (("coherent", coherent), ("Cloude-Pottier", paper["retardation"]))
    ]
    return Study("fig7", figure, findings)


def entropy_bias(laboratory: Laboratory) -> Study:
    entropies, snrs = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9]), (10, 20, 30)
    depths = slice(40, 460)

    def scatterer(snr_db: float, entropy: float = 0.0) -> PsOctBench:
        sample = Scatterer(entropy=entropy, snr_db=snr_db, attenuation_per_mm=0, top_px=20)
        return laboratory.bench.with_sample(sample, a_lines=96)

    loss_db = -float(scatterer(0).truth().snr_db[:, depths].mean())
    found = np.empty((len(_METHODS), len(snrs), len(entropies)))
    for s, e in np.ndindex(found.shape[1:]):
        bench = scatterer(snrs[s] + loss_db, float(entropies[e]))
        for m, settings in enumerate(_METHODS.values()):
            image = laboratory.products(bench, "entropy", **settings)["entropy"]
            found[m, s, e] = np.nanmean(image[5:-5, depths])
    figure, axes = panels(1, 3, (10, 3.2), sharey=True)
    for s, plot in enumerate(axes):
        plot.plot([0, 1], [0, 1], "k:")
        for name, values in zip(_METHODS, found[:, s], strict=True):
            plot.plot(entropies, values, "o-", markersize=3, label=name)
        plot.set(title=f"SNR {snrs[s]} dB", xlabel="true entropy")
    axes[0].set(ylabel="measured entropy")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    findings = [
        Finding(f"worst bias, {name}", worst, at_most=0.05 if name == "default" else None)
        for name, worst in zip(_METHODS, np.abs(found - entropies).max(axis=(1, 2)), strict=True)
    ]
    return Study("bias", figure, findings)
