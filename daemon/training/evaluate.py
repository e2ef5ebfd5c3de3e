"""Scores on held-out targets, beside those of the baselines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from stokesd.daemon.training.examples import Crops, Example
from stokesd.daemon.training.fit import affine_of
from stokesd.processing.oneshot import Network, Scores, affine, minimum_norm, trivial, twist

Table = dict[str, dict[str, list[float | None]]]
_TWIST_WEIGHTS = (0.001, 0.003, 0.01, 0.03, 0.1)
"""The candidates, in standard deviations of the shots."""


def evaluate(
    networks: Mapping[str, Network], training: Crops, held_out: Iterable[Example]
) -> Table:
    """By method, then by score, for S0 to S3. Baselines are tuned on the `training` crops only."""
    line, weight = affine_of(training), None
    scores: dict[str, Scores] = defaultdict(Scores)
    for shot, stokes, row in held_out:
        weight = weight or _twist_weight(training, row)
        estimates = {
            "minimum norm": minimum_norm(shot, row),
            "TwIST": twist(shot, row, weight=weight),
            "trivial": trivial(shot),
            "affine": affine(shot, line),
            **{name: network.estimate(shot) for name, network in networks.items()},
        }
        # Networks lose the surroundings of masked pixels; all methods are scored on the same ones.
        usable = np.logical_and.reduce([np.isfinite(each[0]) for each in estimates.values()])
        truth = np.where(usable, stokes, np.float32(np.nan))
        for name, estimate in estimates.items():
            scores[name].add(truth, estimate)
    return {name: score.result() for name, score in scores.items()}


def _twist_weight(training: Crops, row: np.ndarray) -> float:
    some = range(0, len(training.shots), max(len(training.shots) // 8, 1))

    def error(weight: float) -> float:
        misses = (
            twist(training.shots[i], row, weight=weight) - training.stokes[:, i] for i in some
        )
        return sum(float(np.nansum(miss**2)) for miss in misses)

    spread = float(np.nanstd(training.shots))
    return min((spread * weight for weight in _TWIST_WEIGHTS), key=error)


def markdown(table: Table) -> str:
    """One line for each method."""
    lines = [
        "| Method | Mean PSNR (dB) | PSNR, S0 to S3 | SSIM, S0 to S3 | R^2, S0 to S3 |",
        "|---|---|---|---|---|",
    ]
    for name, scores in table.items():
        cells = [
            " ".join("n/a" if value is None else f"{value:.{digits}f}" for value in scores[score])
            for score, digits in (("psnr_db", 1), ("ssim", 3), ("r2", 2))
        ]
        mean = np.mean(np.array(scores["psnr_db"]))
        lines.append(f"| {name} | {mean:.2f} | {' | '.join(cells)} |")
    return "\n".join(lines)
