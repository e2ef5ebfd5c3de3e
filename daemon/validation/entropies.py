"""Fig. 3 to 5: the entropy's bias from few samples and from noise."""

from typing import Any

import numpy as np

from stokesd.daemon.validation.plates import Measurement, gaussian, table_1
from stokesd.daemon.validation.study import Array, Finding, Study, panels
from stokesd.sim.psoct.polarization import entropy_of

_DISTINCT = np.array(
    [
        [0.4, 0.3, 0.2, 0.1],
        [0.6, 0.25, 0.1, 0.05],
        [0.8, 0.13, 0.05, 0.02],
        [0.9, 0.06, 0.03, 0.01],
    ]
)
_SNRS_DB = np.arange(3.0, 28, 2)


def few_samples(rng: np.random.Generator) -> Study:
    counts, snrs, trials = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64), (3, 7, 12, 20), 64
    figure, axes = panels(2, 3, (10, 5.2), sharex=True, sharey=True)
    for plot, (label, plates) in zip(axes, table_1(trials * len(snrs)).items(), strict=True):
        data = plates.measured(rng, max(counts), np.repeat(snrs, trials))
        for corrected in False, True:
            found = [data.first(n).local("entropy", small_sample=corrected).entropy for n in counts]
            means = np.reshape(found, (len(counts), len(snrs), trials)).mean(axis=2)
            for i, snr in enumerate(snrs):
                name = f"{snr} dB" + ", Eq. 17" * corrected
                plot.plot(counts, means[:, i], f"C{i}" + "-" * (1 + corrected), label=name)
        plot.set(title=label, xlabel="A-lines", ylabel="entropy", ylim=(0, 1))
        plot.label_outer()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    findings = []
    for count in 8, 12, 16:
        biases = np.array([_biases(rng, shares, count) for shares in _DISTINCT])
        plain, corrected = np.abs(biases).max(axis=0)
        findings += [
            Finding(f"{count} samples: worst bias without Eq. 17", plain),
            Finding(f"{count} samples: worst bias with it", corrected),
            Finding(
                f"{count} samples: worst ratio of the two",
                np.abs(biases[:, 1] / biases[:, 0]).max(),
                at_most=0.5,
            ),
        ]
    return Study("fig3", figure, findings)


def _biases(rng: np.random.Generator, shares: Array, count: int) -> list[float]:
    """Without and with Eq. 17, for Gaussian samples whose covariance has these eigenvalues."""
    basis = np.linalg.qr(gaussian(rng, 4, 4))[0]
    field = (gaussian(rng, count, 8000, 4) * np.sqrt(shares) @ basis).reshape(count, -1, 2, 2)
    data = Measurement(field, np.zeros(()))
    found = (data.front("entropy", small_sample=on).entropy.mean() for on in (False, True))
    return [float(entropy - entropy_of(shares)) for entropy in found]


def _worst(measured: list[Array], predicted: list[Array], below: float) -> float:
    return float(np.abs(np.subtract(predicted, measured))[np.less(measured, below)].max())


def _diagonal(plot: Any, title: str) -> None:
    plot.plot([0, 1], [0, 1], "k", linewidth=0.8)
    plot.set(
        title=title, xlabel="measured entropy", ylabel="noise entropy", xlim=(0, 1), ylim=(0, 1)
    )


def noise_at_one_depth(rng: np.random.Generator) -> Study:
    figure, (plot,) = panels(1, 1, (6.4, 3.8))
    measured, predicted = [], []
    for label, plates in table_1(len(_SNRS_DB)).items():
        data = plates.measured(rng, 800, _SNRS_DB)
        terms = data.front(
            "noise_entropies", noise=data.noise, noise_method="entropy"
        ).noise_entropies
        measured.append(data.front("entropy").entropy)
        predicted.append(terms[0] + terms[1])
        plot.plot(measured[-1], predicted[-1], ".", label=label)
    _diagonal(plot, "cumulative matrix")
    figure.legend(loc="outside right center")
    worst = _worst(measured, predicted, 0.4)
    return Study(
        "fig4", figure, [Finding("worst miss of the noise entropy, below entropy 0.4", worst)]
    )


def noise_in_local_matrix(rng: np.random.Generator) -> Study:
    figure, axes = panels(2, 3, (10.5, 5.6), sharex=True, sharey=True)
    measured, summed, joint, residual = [], [], [], []
    for plot, (label, plates) in zip(axes, table_1(len(_SNRS_DB)).items(), strict=True):
        data = plates.measured(rng, 800, _SNRS_DB)
        h1, h2, h1_given_2, h2_given_1 = data.local(
            "noise_entropies", noise=data.noise, noise_method="entropy", order="input"
        ).noise_entropies
        entropy = data.local("entropy", order="input").entropy
        measured.append(entropy)
        summed.append(h1 + h2)
        joint.append((h1 + h2 + h1_given_2 + h2_given_1) / 2)
        residual.append(data.local("entropy", noise=data.noise).entropy)
        plot.plot(entropy, h1 + h2, "s", markersize=3, label="H(1) + H(2)")
        plot.plot(entropy, h1 + h2_given_1, "+", label="H(1) + H(2|1)")
        plot.plot(entropy, h2 + h1_given_2, "x", markersize=4, label="H(2) + H(1|2)")
        plot.plot(entropy, data.effective_snr_db() / 30, ":", color="0.4", label="ESNR / 30 dB")
        _diagonal(plot, label)
        plot.label_outer()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    findings = [
        Finding("worst miss of H(1) + H(2), below entropy 0.5", _worst(measured, summed, 0.5)),
        Finding("worst miss of Eq. 34, below entropy 0.5", _worst(measured, joint, 0.5)),
        Finding(
            "worst entropy left by the default correction, 3 dB and up", float(np.max(residual))
        ),
    ]
    return Study("fig5", figure, findings)
