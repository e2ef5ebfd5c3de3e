"""Running every experiment, and writing its pictures and their table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stokesd.daemon.validation import entropies, retarders, tissue
from stokesd.daemon.validation.study import Study

HEADER = "| Figure | Quantity | Measured | Target |\n|---|---|---|---|"


def studies(seed: int) -> Iterator[Study]:
    for number, experiment in enumerate(
        (
            retarders.retardation,
            retarders.optic_axis,
            entropies.few_samples,
            entropies.noise_at_one_depth,
            entropies.noise_in_local_matrix,
        )
    ):
        yield experiment(np.random.default_rng([seed, number]))
    laboratory = tissue.Laboratory(seed)
    yield tissue.eye(laboratory)
    yield tissue.filters(laboratory)
    yield tissue.entropy_bias(laboratory)


def written(study: Study, folder: Path) -> str:
    """Save the picture, and return the study's rows of the table."""
    study.figure.savefig(folder / f"{study.name}.png", dpi=80)
    return "\n".join(
        f"| {study.name} | {found.quantity} | {found.value:.3f} | "
        f"{found.target}{'' if found.met else ': MISSED'} |"
        for found in study.findings
    )
