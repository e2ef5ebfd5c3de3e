"""A simulated tunable-filter polarimeter."""

from stokesd.sim.lctf.bench import LctfBench
from stokesd.sim.lctf.settings import LctfSimulation

__all__ = ["LctfBench", "LctfSimulation"]
