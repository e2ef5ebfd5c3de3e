"""Entropy from eigenvalues, with its corrections for few samples and for noise."""

from stokesd.processing.jit import inline
from stokesd.processing.lanes import Lanes, at_least, at_most, sqrt
from stokesd.processing.psoct.elementary import TINY, information


@inline
def _repulsion(larger: Lanes, smaller: Lanes, per_sample: Lanes) -> Lanes:
    """One term of Eq. 17, s / gap, regularised so that it vanishes at a tie."""
    s = at_least(larger, 0) * at_least(smaller, 0) * per_sample
    gap = larger - smaller
    return s * gap / (gap * gap + s + TINY)


@inline
def small_sample(values: Lanes, samples: Lanes, contrast: Lanes) -> Lanes:
    """Eq. 17. `samples` is (sum p)^2 / sum p^2 of the pixels' powers, and `contrast` their speckle.

    In speckle that one component dominates, the trace's own scatter already undoes much of the
    bias, so n is raised there. Elsewhere it is lowered for the terms that Eq. 17 drops. The two
    constants are empirical.
    """
    l1, l2, l3, l4 = values
    trace = (l1 + l2) + (l3 + l4)
    purity = at_most(((l1 * l1 + l2 * l2) + (l3 * l3 + l4 * l4)) / (trace * trace), 1)
    h = 1 / (samples * (0.85 + at_most(purity * purity * purity, contrast)))
    r12, r13, r14 = _repulsion(l1, l2, h), _repulsion(l1, l3, h), _repulsion(l1, l4, h)
    r23, r24, r34 = _repulsion(l2, l3, h), _repulsion(l2, l4, h), _repulsion(l3, l4, h)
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
