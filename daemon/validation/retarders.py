"""Fig. 1 and 2: retardation and optic axis from noisy plates."""

import numpy as np

from stokesd.daemon.validation.plates import RETARDATIONS, Plates
from stokesd.daemon.validation.study import Array, Finding, Study, panels
from stokesd.processing import psoct

_SEEDS = 200
_LINES = 128


def retardation(rng: np.random.Generator) -> Study:
    figure, axes = panels(1, 3, (10, 3.2), sharey=True)
    findings = []
    counts = np.arange(1, _LINES + 1)
    for plot, (name, truth) in zip(axes, RETARDATIONS.items(), strict=True):
        plates = [Plates.through_fibres(rng, truth, np.pi * rng.random(1)) for _ in range(_SEEDS)]
        data = Plates.joined(plates).measured(rng, _LINES, snr_db=5)
        singles = psoct.cloude_pottier(
            data.field, separation=_SEEDS, window=(1, 1), outputs=["retardation"]
        ).retardation[:, _SEEDS // 2 :][:, :_SEEDS]
        pooled = data.local("entropy", "retardation", "expected_retardation")
        at_an_end = name != "EWP"
        findings += [
            Finding(f"{name}: entropy", pooled.entropy.mean(), 0.65, 0.75),
            Finding(
                f"{name}: mean error of R1, rad",
                np.abs(pooled.retardation - truth).mean(),
                at_most=0.1,
            ),
            Finding(
                f"{name}: mean error of E(R), rad",
                np.abs(pooled.expected_retardation - truth).mean(),
            ),
            Finding(
                f"{name}: mean error of the mean, rad",
                np.abs(singles.mean(axis=0) - truth).mean(),
                at_least=0.4 if at_an_end else None,
            ),
        ]
        one = plates[0].measured(rng, _LINES, snr_db=5)
        each = psoct.cloude_pottier(one.field, separation=1, window=(1, 1)).retardation[:, 0]
        running = [
            one.first(n).local("retardation", "expected_retardation") for n in counts.tolist()
        ]
        plot.plot(counts, each, ".", color="0.7", markersize=4, label="each A-line")
        plot.plot(counts, np.cumsum(each) / counts, label="mean")
        plot.plot(counts, [r.expected_retardation for r in running], label="E(R)")
        plot.plot(counts, [r.retardation for r in running], label="R1")
        plot.axhline(truth, color="k", linestyle=":", label="true")
        plot.set(title=f"{name}, entropy {pooled.entropy.mean():.2f}", xlabel="A-lines")
    axes[0].set(ylabel="retardation (rad)", ylim=(-0.1, np.pi + 0.1))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return Study("fig1", figure, findings)


def _axis_errors(
    rng: np.random.Generator, angles_deg: Array, counts: tuple[int, ...], repeats: int
) -> Array:
    """(count, repeat, angle) in degrees, through one pair of fibres, calibrated at other angles."""
    known = np.array([5.0, 35, 65, 95])
    every = np.concatenate([known, np.tile(angles_deg, repeats)])
    plates = Plates.through_fibres(rng, RETARDATIONS["EWP"], np.radians(every))
    reference = Plates(plates.front[:4], plates.back[:4]).measured(rng, 800, 12.4)
    plane = psoct.fit_axis_plane(reference.local("axis_vector").axis_vector.T, known).plane
    data = plates.measured(rng, max(counts), 12.4)
    found = np.array(
        [data.first(n).local("optic_axis", axis_plane=plane).optic_axis for n in counts]
    )
    errors: Array = (np.degrees(found) - every + 90) % 180 - 90
    return errors[:, 4:].reshape(len(counts), repeats, -1)


def optic_axis(rng: np.random.Generator) -> Study:
    angles, counts = np.arange(0.0, 181, 10), (8, 16, 32, 64, 128)
    errors = _axis_errors(rng, angles, counts, repeats=50)
    figure, (whole, residual) = panels(1, 2, (10, 3.4), width_ratios=(1, 2.5))
    whole.plot(angles, angles, "k:")
    whole.plot(angles, angles + errors[-1, 0], "o", markersize=4)
    whole.set(xlabel="set axis (degrees)", ylabel="from 128 A-lines (degrees)")
    for i, count in enumerate(counts):
        line = {"color": f"C{i}"}
        residual.boxplot(
            errors[i],
            positions=angles + 1.6 * (i - 2),
            widths=1.2,
            whis=(0, 100),
            manage_ticks=False,
            label=f"{count} A-lines",
            **dict.fromkeys(("boxprops", "whiskerprops", "capprops", "medianprops"), line),
        )
    residual.set(xlabel="set axis (degrees)", ylabel="error (degrees)")
    figure.legend(loc="outside right center")
    fibres = np.array([_axis_errors(rng, angles, (800,), repeats=1) for _ in range(10)])
    findings = [
        Finding(
            "worst axis error, 800 A-lines, 10 random fibres, degrees",
            np.abs(fibres).max(),
            at_most=2,
        ),
        Finding("rms axis error, 128 A-lines, degrees", np.sqrt(np.mean(errors[-1] ** 2))),
        Finding("rms axis error, 8 A-lines, degrees", np.sqrt(np.mean(errors[0] ** 2))),
    ]
    return Study("fig2", figure, findings)
