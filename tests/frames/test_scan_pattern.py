import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stokesd.daemon.scan_pattern import ScanPattern, ScanPlan


def plan(a_lines=100, **pattern):
    return ScanPlan(ScanPattern(**pattern), a_lines, 1e5)


def gated(scan):
    """`(frame, axis, A-line)`"""
    return scan.path_mm.reshape(2, -1, scan.period)[..., -scan.gated :].transpose(1, 0, 2)


def test_a_raster_covers_its_rectangle_evenly():
    frames = gated(plan(pattern="raster", width_mm=4, height_mm=2, lines=4).continuous(0))
    np.testing.assert_allclose(frames[:, 0], [np.linspace(-1.98, 1.98, 100)] * 4, atol=1e-12)
    np.testing.assert_allclose(frames[:, 1].T, [[-0.75, -0.25, 0.25, 0.75]] * 100)


def test_a_circle_has_its_diameter_and_even_steps():
    circle = plan(pattern="circle", width_mm=3.4, center_mm=(1, -1))
    x, y = gated(circle.continuous(0))[0]
    np.testing.assert_allclose(np.hypot(x - 1, y + 1), 1.7)
    np.testing.assert_allclose(np.hypot(np.diff(x), np.diff(y)), circle.step_mm, rtol=1e-3)


def test_going_both_ways_reverses_every_second_line_and_needs_no_fast_flyback():
    one_way, both = (
        plan(pattern="raster", lines=4, height_mm=0.1, bidirectional=b) for b in (0, 1)
    )
    frames = gated(both.continuous(0))
    np.testing.assert_allclose(frames[1, 0], frames[0, 0, ::-1], atol=1e-12)
    fastest = [np.abs(np.diff(p.continuous(0).path_mm)).max() for p in (one_way, both)]
    assert fastest[1] == pytest.approx(both.step_mm, rel=0.01)
    assert fastest[0] > 5 * fastest[1]


def test_lag_moves_the_command_ahead_by_a_fraction_of_a_point_too():
    plain, ahead = (gated(plan(lag_s=lag_s).continuous(0))[0, 0] for lag_s in (0, 25e-6))
    np.testing.assert_allclose((ahead - plain)[:-3], 2.5 * 0.06)


@given(
    pattern=st.sampled_from(["line", "raster", "circle"]),
    lines=st.integers(2, 5),
    angle_deg=st.floats(-180, 180),
    bidirectional=st.booleans(),
    first=st.integers(-20, 20),
)
def test_each_frame_is_where_it_says_and_the_path_has_no_corner(
    pattern, lines, angle_deg, bidirectional, first
):
    laid_out = plan(
        pattern=pattern,
        lines=lines,
        angle_deg=angle_deg,
        center_mm=(0.5, 2.0),
        bidirectional=bidirectional and pattern != "circle",
        flyback_fraction=2,
    )
    scan = laid_out.continuous(first)
    for number, frame in enumerate(gated(scan), start=first):
        place = laid_out.position(number)
        middle = (place["scan_x_mm"], place["scan_y_mm"])
        np.testing.assert_allclose(frame.mean(axis=1), middle, atol=1e-9)
        np.testing.assert_allclose(gated(laid_out.single(number, 2))[0], frame, atol=1e-9)
    acceleration = np.diff(np.tile(scan.path_mm, 2), 2)
    assert np.abs(acceleration).max() < 0.1 * laid_out.step_mm


def test_impossible_scans_are_refused():
    with pytest.raises(ValueError, match="over the limit"):
        plan(a_lines=8192, pattern="raster", lines=16384)
    with pytest.raises(ValueError, match="cannot be bidirectional"):
        plan(pattern="circle", bidirectional=True)
