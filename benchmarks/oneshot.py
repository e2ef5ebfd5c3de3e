"""The paper's one-shot protocol on simulated targets: `python -m benchmarks.oneshot`.

Sixty still lifes to train and seven to test, each of 18 bands of 400 x 400 pixels. The truth is
the simulator's, and the shot is a noisy frame of a calibrated camera.
"""

from collections.abc import Iterator

import numpy as np

from stokesd.daemon.training.evaluate import evaluate, markdown
from stokesd.daemon.training.examples import Example, crops
from stokesd.daemon.training.fit import ARCHITECTURES, fit
from stokesd.processing.polarimetry import analyzer_rows
from stokesd.sim.bench import View
from stokesd.sim.lctf import LctfBench, LctfSimulation

BANDS_NM = range(520, 691, 10)
TRAINING, TESTING = range(60), range(60, 67)
STEPS = 1500
PERFECT = {
    "polarizer_deg": 0,
    "retardance_deg": 90,
    "retardance_deg_per_nm": 0,
    "zero_deg": 0,
    "zero_deg_per_nm": 0,
    "wedge_px": 0,
    "lamp_drift": 0,
    "offset_counts": 0,
    "dark_counts_per_s": 0,
}


def examples(seeds: range, angle_deg: float) -> Iterator[Example]:
    views = [View(nm, rotator_deg=angle_deg, wavelength_nm=nm) for nm in BANDS_NM]
    white = LctfBench(LctfSimulation(target="white", **PERFECT))
    responses = [2 * white.light(view) for view in views]
    row = analyzer_rows(angle_deg, 0)[0]
    for seed in seeds:
        bench = LctfBench(LctfSimulation(seed=seed, **PERFECT))
        for view, response in zip(views, responses, strict=True):
            yield Example(bench.frame(view) / response, bench.truth(view.wavelength_nm), row)


if __name__ == "__main__":
    for angle in (114, 27):
        rng = np.random.default_rng(0)
        data = crops(examples(TRAINING, angle), len(TRAINING) * len(BANDS_NM), rng)
        networks = {name: fit(name, data, STEPS, rng) for name in ARCHITECTURES}
        table = markdown(evaluate(networks, data, examples(TESTING, angle)))
        print(
            f"Simulated; plate at {angle} degrees; crops {data.shots.shape}\n\n{table}\n",
            flush=True,
        )
