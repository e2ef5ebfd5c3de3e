"""A simulated PS-OCT bench: raw two-channel fringes from phantoms, and the truth behind them."""

from stokesd.sim.psoct.bench import PsOctBench
from stokesd.sim.psoct.eye import Eye
from stokesd.sim.psoct.samples import Glass, Layer, Layers, Mirror, Nothing, Scatterer, Waveplate
from stokesd.sim.psoct.settings import IDEAL, FixedLine, PsOctSimulation
from stokesd.sim.psoct.truth import Truth

__all__ = [
    "IDEAL",
    "Eye",
    "FixedLine",
    "Glass",
    "Layer",
    "Layers",
    "Mirror",
    "Nothing",
    "PsOctBench",
    "PsOctSimulation",
    "Scatterer",
    "Truth",
    "Waveplate",
]
