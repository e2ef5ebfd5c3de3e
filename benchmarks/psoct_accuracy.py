"""The decomposition's errors on ideal Jones fields: `python -m benchmarks.psoct_accuracy`."""

import numpy as np

from stokesd.processing import cloude_pottier
from tests.psoct import media, oracle


def main() -> None:
    worst = np.zeros(2)
    for seed, scale in enumerate((1e-30, 1e-9, 1, 3e7, 1e30)):
        field = media.patchwork(seed, (100, 512)) * np.float32(scale)
        found, expected = (f(field, separation=3) for f in (cloude_pottier, oracle.cloude_pottier))
        retardation = np.abs(found.retardation - expected.retardation)[expected.gap > 0.01]
        worst = np.maximum(
            worst, [np.abs(found.entropy - expected.entropy).max(), retardation.max()]
        )
    print(
        "Against the oracle: entropy within {:.0e}, retardation within {:.0e} rad\n".format(*worst)
    )

    rng, snrs_db = np.random.default_rng(0), (4, 7, 10, 15, 40)
    print("| Correlation (x, z) | Method |", " | ".join(f"{snr} dB" for snr in snrs_db), "|")
    print("|---" * (2 + len(snrs_db)) + "|")
    for correlation, method in (
        ((0, 0), "entropy"),
        ((0, 0), "covariance"),
        ((0, 0.74), "covariance"),
        ((0.6, 0.74), "covariance"),
        ((0.85, 0.74), "covariance"),
    ):
        biases = np.concatenate(
            [
                media.entropy_biases(
                    rng, (256, 256), family, correlation, snrs_db, noise_method=method
                )
                for family in media.FAMILIES
            ]
        )
        cells = " | ".join(f"{bias:.3f}" for bias in np.abs(biases).max(axis=0))
        print(f"| {correlation} | `{method}` | {cells} |")


if __name__ == "__main__":
    main()
