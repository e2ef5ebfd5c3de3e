"""A visible-light OCT bench that looks at a Monte Carlo fundus."""

from stokesd.sim.oct.bench import DEPTH_STEP_UM, OctBench
from stokesd.sim.oct.settings import Fundus, Mirror, Nothing, OctSimulation, Tissue

__all__ = ["DEPTH_STEP_UM", "Fundus", "Mirror", "Nothing", "OctBench", "OctSimulation", "Tissue"]
