"""Raw fringes of a simulated bench through the psoct rig, and what the truth says of the result."""

from functools import cache

import numpy as np

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.rigs.psoct.rig import RIG
from stokesd.sim.psoct import PsOctBench, PsOctSimulation, Scatterer


class Chain:
    """A bench with every fault on, calibrated from its own frames."""

    def __init__(self, **simulation):
        self.bench = PsOctBench(PsOctSimulation(**simulation))
        self.states = {"input_states": self.bench.settings.input_states}
        self.calibration = RIG.calibrate_bench(self.bench.settings, RIG.Processing(**self.states))

    def setup(self, calibration=..., threads=None, **processing):
        calibration = self.calibration if calibration is ... else calibration
        settings = RIG.Processing(**self.states | processing)
        return RIG.setup(settings, self.bench.format, calibration, threads=threads)

    def products(self, sample, *names, meta=None, **keywords):
        frame = self.bench.with_sample(sample).frame()
        acquisition = Acquisition(0, 0, frame, meta or {}, self.setup(**keywords))
        return {product.name: product for product in acquisition.products(frozenset(names))}

    def interior(self, sample, name, **keywords):
        """Of one product, where whole windows lie in a scatterer that begins above depth 20."""
        depths = self.bench.settings.depths
        return self.products(sample, name, **keywords)[name].data[5:-5, 32 : depths * 9 // 10]

    def retardation_error(self, birefringence, axis_deg):
        """The mean error in radians, and the true value."""
        sample = Scatterer(birefringence=birefringence, axis_deg=axis_deg, top_px=16)
        separation = self.calibration.report["scatterer"]["separation_px"]
        true = np.nanmean(self.bench.with_sample(sample).truth().local_retardation(separation))
        return float(self.interior(sample, "retardation").mean() - true), float(true)

    def entropy_bias(self, entropy, snr_db, **keywords):
        """In each third of the depth range. The dimmest depth there has `snr_db`."""

        def scatterer(level):
            return Scatterer(entropy=entropy, snr_db=level, attenuation_per_mm=0, top_px=16)

        seen = self.bench.with_sample(scatterer(0), a_lines=2).truth().snr_db[0]
        sample = scatterer(snr_db - seen[32 : len(seen) * 9 // 10].min())
        thirds = np.array_split(self.interior(sample, "entropy", **keywords), 3, axis=1)
        return np.array([np.nanmean(third) for third in thirds]) - entropy


@cache
def small(**simulation):
    return Chain(**{"samples": 1024, "a_lines": 96} | simulation)
