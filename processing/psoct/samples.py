"""One pixel's contribution to the covariance: its local Jones matrix, and the noise in that.

A 2 x 2 matrix is a tuple of four lanes in the order of Eq. 4.
"""

from stokesd.processing.jit import inline
from stokesd.processing.lane_memory import Pointer, put
from stokesd.processing.lanes import Lanes, at_least, conj, dot, full, sqrt
from stokesd.processing.psoct.eigen import outer
from stokesd.processing.psoct.elementary import TINY
from stokesd.processing.psoct.layout import (
    CONDITIONAL_VARIANCES,
    NOISE,
    POWER_SQUARED,
    VARIANCES,
    Plan,
)


@inline
def scaled(m: Lanes, factor: Lanes) -> Lanes:
    return m[0] * factor, m[1] * factor, m[2] * factor, m[3] * factor


@inline
def power(m: Lanes) -> Lanes:
    return (dot(m[0], m[0]) + dot(m[1], m[1])) + (dot(m[2], m[2]) + dot(m[3], m[3]))


@inline
def operator_norm(m: Lanes) -> Lanes:
    top, bottom = dot(m[0], m[0]) + dot(m[1], m[1]), dot(m[2], m[2]) + dot(m[3], m[3])
    total = at_least(top + bottom, TINY)
    split, cross = (top - bottom) / total, (m[0] * conj(m[2]) + m[1] * conj(m[3])) / total
    return sqrt(0.5 * total * (1 + sqrt(split * split + 4 * dot(cross, cross))))


@inline
def put_sample(
    out: Pointer, stride: int, plan: Plan, x: Lanes, b: Lanes, u: Lanes, w: Lanes
) -> None:
    """The slots that the product X B adds to a window. Their noise powers are `u` and `w`."""
    (x0, x1, x2, x3), (b0, b1, b2, b3) = x, b
    local = x0 * b0 + x1 * b2, x0 * b1 + x1 * b3, x2 * b0 + x3 * b2, x2 * b1 + x3 * b3  # Eq. 31
    if plan.norm_weighting:  # Eq. 13
        local = scaled(local, sqrt(operator_norm(x) * operator_norm(b)) / operator_norm(local))
    (t0, t1, t2, t3), (t01, t02, t03, t12, t13, t23) = outer(local)
    trace = (t0 + t1) + (t2 + t3)
    noise = full(0)
    if plan.noise_unit > 0:
        (u0, u1, u2, u3), (w0, w1, w2, w3) = u, w
        p0, p1, p2, p3 = dot(x0, x0) - u0, dot(x1, x1) - u1, dot(x2, x2) - u2, dot(x3, x3) - u3
        q0, q1, q2, q3 = dot(b0, b0), dot(b1, b1), dot(b2, b2), dot(b3, b3)
        # Eq. 39-42: the noise that a column of the product has from its own column of B.
        own = w0 * p0 + w2 * p1, w1 * p0 + w3 * p1, w0 * p2 + w2 * p3, w1 * p2 + w3 * p3
        # Eq. 35-38: all of it.
        v0, v1 = own[0] + u0 * q0 + u1 * q2, own[1] + u0 * q1 + u1 * q3
        v2, v3 = own[2] + u2 * q0 + u3 * q2, own[3] + u2 * q1 + u3 * q3
        noise = (v0 + v1) + (v2 + v3)
        if plan.groups > 2:
            for i, variance in enumerate((v0, v1, v2, v3)):
                put(out, (VARIANCES + i) * stride, variance)
                put(out, (CONDITIONAL_VARIANCES + i) * stride, own[i])
        if plan.subtract_noise:
            # Elements in one row share X's noise, and elements in one column share B's.
            x02, x13, b01, b23 = x0 * conj(x2), x1 * conj(x3), b0 * conj(b1), b2 * conj(b3)
            t0, t1, t2, t3 = t0 - v0, t1 - v1, t2 - v2, t3 - v3
            t01, t23 = t01 - u0 * b01 - u1 * b23, t23 - u2 * b01 - u3 * b23
            t02, t13 = t02 - w0 * x02 - w2 * x13, t13 - w1 * x02 - w3 * x13
    for i, real in enumerate((t0, t1, t2, t3)):
        put(out, i * stride, real)
    for i, element in enumerate((t01, t02, t03, t12, t13, t23)):
        put(out, (4 + 2 * i) * stride, element.real)
        put(out, (5 + 2 * i) * stride, element.imag)
    put(out, NOISE * stride, noise)
    put(out, POWER_SQUARED * stride, trace * trace)
