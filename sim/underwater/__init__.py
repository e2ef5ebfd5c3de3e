"""A tank of turbid water under polarized light, and a camera that looks into it."""

from stokesd.sim.underwater.bench import UnderwaterBench
from stokesd.sim.underwater.settings import UnderwaterSimulation

__all__ = ["UnderwaterBench", "UnderwaterSimulation"]
