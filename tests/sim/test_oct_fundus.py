import math

import numpy as np
import pytest

from stokesd.sim.bench import View
from stokesd.sim.oct import Fundus, OctBench, OctSimulation, Tissue
from stokesd.sim.oct.fundus import BIN_UM, monte_carlo_scan
from stokesd.sim.oct.transport import Fibre, Medium, trace

SLAB = [0.2, 1.8, 0.75]
"""Albedo 0.9 and optical thickness 2 in 1 mm. Adding-doubling gives the totals below."""


def totals(medium, photons):
    everything = Fibre(0.01, 0.99, 1e3)
    return trace(medium, everything, 0.0, photons, np.random.default_rng(0), np.zeros((2, 1)))


@pytest.mark.parametrize(
    "medium",
    [
        Medium(np.array([0.0, 1.0]), np.array([SLAB] * 3)),
        Medium(np.array([0.0, 0.6, 0.7, 1.0]), np.array([SLAB] * 5), 0.3, 0.25, 0.2),
    ],
    ids=["plain", "cut into layers and a vessel of the same stuff"],
)
def test_a_slab_matches_adding_doubling(medium):
    assert totals(medium, 2_000_000) == pytest.approx((0.09739, 0.66096), abs=0.002)


def test_the_vessel_absorbs_along_its_chords():
    optics = np.array([[0.0, 0, 0], [2.0, 0, 0], [5.0, 0, 0]])
    vessel = Medium(np.array([0.0, 1.0]), optics, 0.5, 0.2, 0.1)
    assert totals(vessel, 200_000) == pytest.approx((0, math.exp(-0.4 - 1)), abs=0.004)


def test_single_scattering_follows_its_closed_form():
    thin = Tissue(absorption_per_mm=5, scattering_per_mm=0.05, anisotropy=0)
    scan = monte_carlo_scan(Fundus(retina=thin, vessel_um=0), np.zeros(1), 1_000_000)
    depth_mm = (np.arange(40) + 0.5) * BIN_UM / 1000
    cone = (1 - math.cos(math.radians(5))) / 2
    expected = 0.05 * BIN_UM / 1000 * cone * np.exp(-2 * 5.05 * depth_mm)
    np.testing.assert_allclose(scan[0, 0, :40], expected, rtol=0.05)


def test_ballistic_light_leads_in_the_retina_and_not_below_it():
    ballistic, multiple = monte_carlo_scan(Fundus(), np.array([0.0, 200.0]), 200_000)
    assert 10 < ballistic.sum() / multiple.sum() < 30
    assert ballistic[1, :60].sum() > 50 * multiple[1, :60].sum()
    assert ballistic[1, 100:].sum() < multiple[1, 100:].sum()
    assert ballistic[0, 80:84].sum() < ballistic[1, 80:84].sum() / 20, "the vessel's shadow"


def test_frames_are_repeatable_unsaturated_and_the_sum_of_their_parts():
    settings = OctSimulation(a_lines=64, photons=2000)
    bench = OctBench(settings)
    frame = bench.frame(View(index=1))
    np.testing.assert_array_equal(frame, OctBench(settings).frame(View(index=1)))
    assert 0 < frame.min() <= frame.max() < 4095
    rest, dark = (
        frame - bench.true_fringes(View(index=1)).sum(axis=0),
        bench.frame(View(beam=False)),
    )
    assert rest.std(axis=0).mean() == pytest.approx(dark.std(axis=0).mean(), rel=0.03)
    assert bench.wavelength_nm[[0, -1]] == pytest.approx([510, 610])
