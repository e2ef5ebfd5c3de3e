"""How right the psoct rig is, from the raw fringes of benches that it calibrates itself.

Run it as `python -m benchmarks.psoct_from_fringes`.
"""

import numpy as np

from stokesd.sim.psoct import Scatterer
from tests.oct.chain import Chain

SEEDS = range(5)
ENTROPIES = 0.0, 0.1, 0.3, 0.5, 0.7, 0.9


def main() -> None:
    chains = [Chain(seed=seed, a_lines=256) for seed in SEEDS]
    delays = [c.calibration.arrays["delay"] - c.bench.instrument.delay_px for c in chains]
    plain = [c.interior(Scatterer(top_px=16), "entropy").mean() for c in chains]
    print(f"The worst of {len(chains)} benches")
    print(f"delay error: {np.abs(delays).max():.3f} px")
    print(f"entropy of a sample that does not depolarize: {max(plain):.3f}")
    for birefringence in 5e-4, 1e-3, 2e-3, 3e-3:
        errors = [
            np.divide(*c.retardation_error(birefringence, 35 * i)) for i, c in enumerate(chains)
        ]
        print(f"retardation error at birefringence {birefringence:g}: {max(errors, key=abs):+.1%}")
    print("entropy bias, in the worst third of the depths, at true entropy", *ENTROPIES)
    for snr_db in 10, 15, 30:
        biases = [np.concatenate([c.entropy_bias(h, snr_db) for c in chains]) for h in ENTROPIES]
        print(f"SNR {snr_db} dB:", *(f"{max(bias, key=abs):+.3f}" for bias in biases))


if __name__ == "__main__":
    main()
