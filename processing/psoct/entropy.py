"""Entropy from eigenvalues, with its corrections for few samples and for noise."""

from stokesd.processing.jit import inline
from stokesd.processing.lanes import Lanes, at_least, at_most, sqrt
from stokesd.processing.psoct.elementary import TINY, information


@inline
def _repulsion(s: Lanes, gap: Lanes) -> Lanes:
    """One term of Eq. 17, s / gap, regularised so that it vanishes at a tie."""
    return s * gap / (gap * gap + s + TINY)


@inline
def small_sample(values: Lanes, samples: Lanes, contrast: Lanes, noise: Lanes) -> Lanes:
    """Eq. 17. `samples` is (sum p)^2 / sum p^2 of the pixels' powers, and `contrast` their speckle.

    In speckle that one component dominates, its scatter says nothing of the others' samples, and
    dividing by the trace already undoes most of its own bias. `noise` is the power that was taken
    out of `values`, whose scatter remains. The constants are fitted to simulated windows.
    """
    l1, l2, l3, l4 = values
    trace = (l1 + l2) + (l3 + l4)
    purity = at_most(((l1 * l1 + l2 * l2) + (l3 * l3 + l4 * l4)) / (trace * trace), 1)
    dominance = at_most(purity * purity * purity, contrast)
    h, floor = 1 / (samples * (0.75 + 1.5 * dominance)), 0.125 * noise
    v2, v3, v4 = at_least(l2, 0) + floor, at_least(l3, 0) + floor, at_least(l4, 0) + floor
    h1, h2, h3 = h * (at_least(l1, 0) + floor) * (1 - 0.7 * dominance), h * v2, h * v3
    r12, r13 = _repulsion(h1 * v2, l1 - l2), _repulsion(h1 * v3, l1 - l3)
    r14, r23 = _repulsion(h1 * v4, l1 - l4), _repulsion(h2 * v3, l2 - l3)
    r24, r34 = _repulsion(h2 * v4, l2 - l4), _repulsion(h3 * v4, l3 - l4)
    return l1 - r12 - r13 - r14, l2 + r12 - r23 - r24, l3 + r13 + r23 - r34, l4 + r14 + r24 + r34


@inline
def probabilities(values: Lanes) -> Lanes:
    """Eq. 11. The minor three keep their sum, since clipping each at zero would add entropy."""
    l1, l2, l3, l4 = values
    l1, minor = at_least(l1, 0), at_least(l2 + l3 + l4, 0)
    l2, l3, l4 = at_least(l2, 0), at_least(l3, 0), at_least(l4, 0)
    unit = 1 / (l1 + minor)
    share = minor * unit / (l2 + l3 + l4 + TINY)
    return l1 * unit, l2 * share, l3 * share, l4 * share


@inline
def entropy(p: Lanes) -> Lanes:
    """Eq. 16 and 18."""
    return (information(p[0]) + information(p[1])) + (information(p[2]) + information(p[3]))


@inline
def noise_entropy(g_h: Lanes, g_v: Lanes, n_h: Lanes, n_v: Lanes) -> Lanes:
    """Eq. 22, 23 and 28 for one column, from its measured powers and their noise.

    Eq. 28 as printed is identically 1. Here the measured powers stand in its S0 and S1.
    """
    unit = 1 / (g_h + g_v + TINY)
    s1, h, v = (g_h - g_v) * unit, at_least(g_h - n_h, 0) * unit, at_least(g_v - n_v, 0) * unit
    half = 0.5 * sqrt(s1 * s1 + 4 * h * v)
    return information(0.5 + half) + information(at_least(0.5 - half, 0))
