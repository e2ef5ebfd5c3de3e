"""What the viewer computes from frames, against closed forms."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from stokesd.daemon.viewer import cube as cube_module
from stokesd.daemon.viewer.colours import colour_maps
from stokesd.daemon.viewer.cube import Cube
from stokesd.daemon.viewer.en_face import EnFace
from stokesd.daemon.viewer.layers import LAYERS
from stokesd.daemon.viewer.levels import LEVELS, MASKED, SATURATED, automatic_limits, quantise
from stokesd.daemon.viewer.measures import balance_db, highest_peak, noise_floor_db, statistics
from stokesd.daemon.viewer.messages import Panel, View
from stokesd.daemon.viewer.picture import Painter, needed_products
from stokesd.daemon.viewer.plots import PLOTS
from stokesd.daemon.viewer.scene import Scene, as_npz
from stokesd.processing import polarimetry
from stokesd.protocol import Frame, Header
from tests.viewer.screen import decode


def frame(name, data, dims=("x", "z"), seq=0, run="a", unit="", **meta):
    data = np.asarray(data)
    header = Header(
        run=run,
        seq=seq,
        index=seq,
        time_ns=seq,
        dtype=data.dtype.str,
        shape=data.shape,
        dims=dims,
        unit=unit,
        meta=meta,
    )
    return Frame(name, header, data)


def picture(rig, frames, *panels, painter=None, scene=(), **view):
    panels = [Panel(layer=panel) if isinstance(panel, str) else panel for panel in panels]
    scene = Scene(rig, {each.name: each for each in frames}, **dict(scene))
    return decode((painter or Painter()).picture(scene, View(panels=panels, **view)))


def test_levels_are_the_nearest_and_masked_pixels_have_their_own():
    values = np.array([[-np.inf, -5, 0, 0.49, 0.51, 253, 1e38, np.inf, np.nan]], np.float32)
    assert list(quantise(values, (0, 253))) == [1, 1, 1, 1, 2, 254, 254, 254, MASKED]
    counts = np.array([[0, 4094, 4095]], np.uint16)
    assert list(quantise(counts, (100, 4095), 4095)) == [1, LEVELS, SATURATED]


@given(arrays(np.float32, (5, 4), elements=st.floats(width=32)))
def test_automatic_contrast_copes_with_any_values(values):
    low, high = automatic_limits(values, (0.5, 99.5), None)
    assert low < high
    levels = np.frombuffer(quantise(values, (low, high)), np.uint8).reshape(values.shape)
    assert np.array_equal(levels == MASKED, np.isnan(values))


def test_automatic_contrast_holds_still_for_noise_and_follows_a_real_change():
    first, second = np.random.default_rng(0).normal(50, 5, (2, 300, 300))
    limits = automatic_limits(first, (1, 99), None)
    assert limits == pytest.approx((50 - 11.6, 50 + 11.6), abs=0.7)
    assert automatic_limits(second, (1, 99), limits) == limits
    assert automatic_limits(second + 10, (1, 99), limits)[0] > limits[0] + 9


@pytest.mark.parametrize("offset", [0, 0.2, 0.5, 0.8])
def test_a_mirror_is_two_pixels_wide_behind_a_hann_window(offset):
    k = np.arange(1024)
    fringe = np.cos(2 * np.pi * (100 + offset) * k / 1024) * (1 - np.cos(2 * np.pi * k / 1024)) / 2
    peak = highest_peak(20 * np.log10(np.abs(np.fft.rfft(fringe)) + 1e-12))
    assert peak.depth_px == pytest.approx(100 + offset, abs=0.03)
    assert peak.width_px == pytest.approx(2, rel=0.04)
    assert peak.height_db == pytest.approx(20 * np.log10(256), abs=0.35)


def test_a_broad_peak_has_its_gaussian_width_and_a_slope_has_no_peak():
    z = np.arange(200)
    db = 20 * np.log10(np.exp(-4 * np.log(2) * ((z - 80.3) / 11) ** 2) + 1e-6)
    assert highest_peak(db).width_px == pytest.approx(11, rel=0.005)
    assert highest_peak(-z) is None
    assert highest_peak(np.full(9, np.nan)) is None


def test_masked_depths_make_neither_a_peak_nor_a_width():
    assert highest_peak(np.array([0, 10, 0, 20, 30, np.nan])).depth_px == 1
    assert np.isnan(highest_peak(np.array([0, 28, 30, 28, np.nan, 0])).width_px)
    assert highest_peak(np.array([0, -np.inf, 30, -np.inf, 0])).width_px == 1


@pytest.mark.parametrize("channels", [1, 4])
def test_the_noise_floor_is_the_mean_power_beside_a_sample(channels):
    power = np.random.default_rng(1).gamma(channels, 100 / channels, (512, 32))
    power[100:300] *= 1000
    power[470:] = np.nan
    assert noise_floor_db(10 * np.log10(power)) == pytest.approx(20, abs=0.15)


def test_balance_compares_ac_powers():
    fringe = np.tile(np.sin(np.arange(256)), (8, 1))
    raw = np.stack([30000 + 2000 * fringe, 100 + 1000 * fringe])
    assert balance_db(raw) == pytest.approx(6.02, abs=0.01)
    assert np.isnan(balance_db(np.zeros((2, 8, 16))))


def test_the_range_used_counts_every_a_line_and_figures_have_no_exponent():
    fringes = np.full((2, 64, 16), 500, np.uint16)
    fringes[1, 37, 3:5] = 100, 900
    raw = frame("raw", fringes, ("channel", "x", "k"), saturation=1.0, exposure_s=1.5)
    scene, names = {"clip": (0, 1000)}, ["spectrum", "histogram"]
    plots = picture("psoct", [raw], scene=scene, plots=names)[0]["plots"]
    assert plots["spectrum"]["facts"]["range used"] == "80%"
    assert plots["spectrum"]["warning"] == "Saturated: 100%"
    assert plots["histogram"]["facts"] == {"brightest": "90%", "exposure": "1500 ms"}
    x, share = plots["histogram"]["x"], plots["histogram"]["series"]["pixels"]
    assert x[np.argmax(share)] == pytest.approx(500, abs=1001 / 256)


def test_angles_average_around_the_wrap_and_masked_pixels_do_not_count():
    angles = np.random.default_rng(2).normal(178, 6, (40, 50)) % 180
    angles[:10] = np.nan
    assert statistics(angles, 180) == pytest.approx(
        {
            "mean": stats.circmean(angles[10:], high=180),
            "deviation": stats.circstd(angles[10:], high=180),
            "pixels": 1500,
            "masked": 0.25,
        },
        rel=1e-4,
    )


@pytest.mark.parametrize("name", ["dop", "dolp", "aolp", "ellipticity"])
def test_layers_made_from_stokes_equal_the_daemons_products(name):
    stokes = np.random.default_rng(3).uniform(-0.6, 0.6, (4, 30, 20)).astype(np.float32)
    stokes[0] += 1.2
    stokes[:, 0, 0] = np.nan
    stokes[0, 1, :2] = 0, -1
    layer = LAYERS["lctf"][name]
    shown = layer.image({"stokes": frame("stokes", stokes, ("s", "y", "x"))}).values
    expected = getattr(polarimetry, name)(stokes)
    np.testing.assert_allclose(np.radians(shown) if layer.unit else shown, expected, atol=2e-5)


def test_colour_maps_rise_in_luminance_and_the_wheel_closes():
    maps = {name: np.array(table) for name, table in colour_maps().items()}
    for name in "gray", "viridis", "magma", "cividis", "dusk":
        luminance = (maps[name][::8] / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
        assert (np.diff(luminance) > 0).all(), name
    assert np.array_equal(maps["wheel"][0], maps["wheel"][-1])
    for layer in (layer for layers in LAYERS.values() for layer in layers.values()):
        assert (layer.colours == "wheel") == (layer.period is not None)


def test_a_lines_run_down_the_screen_and_readings_are_true_values():
    data = np.arange(12, dtype=np.float32).reshape(4, 3) + np.float32(0.123)
    scan = frame("intensity", data, spacing_um={"x": 15, "z": 9})
    panel = Panel(layer="intensity", limits=(0, 253))
    view = {"cursor": (0.8, 0.4), "region": (0.5, 0, 1, 0.3), "region_space": "z,x"}
    message, pixels = picture("oct", [scan], panel, **view)
    (shown,) = message["panels"]
    assert list(pixels) == [1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12]
    assert (shown["shape"], shown["spacing_um"]) == ([4, 3], [15, 9])
    assert shown["reading"] == {"pixel": [3, 1], "value": data[3, 1]}
    assert shown["statistics"]["mean"] == pytest.approx(data[2:, 0].mean())


def test_pixels_are_sent_once_and_no_finer_than_the_screen():
    painter, raw = Painter(), frame("raw", np.ones((400, 600), np.uint16), ("y", "x"))
    small = Panel(layer="raw", size=(200, 133))
    assert len(picture("lctf", [raw], small, painter=painter)[1]) == 200 * 133
    assert not picture("lctf", [raw], small, painter=painter, cursor=(1, 1))[1]
    assert len(picture("lctf", [raw], "raw", painter=painter)[1]) == 400 * 600
    assert picture("lctf", [raw], "raw", painter=painter, layout=1)[1]


@given(
    st.tuples(*[st.integers(1, 40)] * 4),
    st.lists(st.floats(0, 1), min_size=4, max_size=4),
    st.booleans(),
)
def test_only_the_window_is_sent_and_each_cell_has_the_pixel_under_it(sizes, edges, scan):
    (rows, columns), size = sizes[:2], sizes[2:]
    (left, right), (top, bottom) = sorted(edges[:2]), sorted(edges[2:])
    values = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns) % 251
    image = frame("v", values.T.copy()) if scan else frame("v", values, ("y", "x"))
    panel = Panel(layer="v", limits=(0, 253), size=size, window=(left, top, right, bottom))
    message, pixels = picture("oct", [image], panel)
    sent = message["panels"][0]["pixels"]

    def under(axis, length, start, stop):
        low, high, count = *sent["window"][axis::2], sent["size"][axis]
        assert low - 1e-9 <= start <= stop <= high + 1e-9
        assert count <= (stop - start) * min(length, size[axis]) + 2
        return ((low + (np.arange(count) + 0.5) * (high - low) / count) * length + 1e-9).astype(int)

    expected = values[np.ix_(under(1, rows, top, bottom), under(0, columns, left, right))]
    assert list(pixels) == list(expected.ravel() + 1)


def test_statistics_follow_the_frame_and_the_region():
    def mean(image, **view):
        message, _ = picture("oct", [image], "intensity", painter=painter, **view)
        return message["panels"][0]["statistics"]["mean"]

    painter, first = Painter(), frame("intensity", np.float32([[1], [3]]))
    left = {"region": (0, 0, 0.5, 1), "region_space": "z,x"}
    assert (mean(first), mean(first, **left)) == (2, 1)
    assert mean(frame("intensity", first.data + 4), **left) == 5


def test_a_composite_never_mixes_two_acquisitions():
    ones = np.ones((4, 3), np.float32)
    entropy = frame("entropy", ones, seq=5)
    for seq, planes in (5, 2), (4, 0):
        pixels = picture("psoct", [entropy, frame("intensity", ones, seq=seq)], "entropy+intensity")
        assert len(pixels[1]) == planes * 12


def test_a_panel_says_why_it_is_empty():
    old = frame("entropy", np.ones((4, 3), np.float32))
    frames = [old, frame("rank", np.ones(4), ("x",))]
    scene = {"missing": {"entropy": "it needs two input states"}}
    message, pixels = picture("psoct", frames, "entropy", "rank", scene=scene)
    notes = [panel["note"] for panel in message["panels"]]
    assert notes == ["it needs two input states", "rank of shape (4,) is not an image"]
    assert not pixels


@pytest.mark.parametrize("fill", [0, np.nan])
def test_blank_and_masked_frames_break_no_layer_or_plot(fill):
    frames = [
        frame("intensity", np.full((2, 3), fill, np.float32)),
        frame("raw", np.full((2, 2, 4), fill, np.float32), ("channel", "x", "k")),
        frame("stokes", np.full((4, 2, 3), fill, np.float32), ("s", "y", "x"), wavelength_nm=500),
        frame("descattered", np.full((2, 3), fill, np.float32), ("y", "x")),
    ]
    for plot in PLOTS:
        message, _ = picture("lctf", frames, "dop", "aolp+dolp", "s1", plots=[plot])
        assert "series" in message["plots"][plot]
        assert message["panels"][0]["reading"]["value"] is None


@pytest.mark.parametrize(("uncertainty", "words"), [(0.012, "1.2%"), (0.13, "13.0%")])
def test_a_descattered_image_that_is_no_measurement_says_so(uncertainty, words):
    meta = {"p": 0.6, "d": np.pi / 4, "clipped_fraction": 0.0, "uncertainty": uncertainty}
    stokes = frame("stokes", np.ones((3, 2, 3), np.float32), ("s", "y", "x"))
    frames = [stokes, frame("descattered", stokes.data[0], ("y", "x"), **meta)]
    (plot,) = picture("underwater", frames, plots=["before_and_after"])[0]["plots"].values()
    assert plot["facts"] == {"p": "0.600", "d": "45.0°", "clipped": "0.0%", "uncertainty": words}
    assert bool(plot["warning"]) == (uncertainty > 0.03)


def test_only_what_is_shown_is_needed():
    view = View(panels=[Panel(layer="entropy+attenuation")], plots=["spectrum"])
    assert needed_products("psoct", view) == {"entropy", "attenuation", "raw"}


def test_the_en_face_view_fills_with_mean_power():
    def line(number, run="a"):
        scan = {"scan_pattern": "raster", "scan_lines": 4, "scan_step_mm": 0.01, "scan_x_mm": 0}
        data = np.tile(np.float32([10, 20, 50, 50]), (3, 1)) + number
        data[0, 0] = data[2, :2] = np.nan
        # With alternating input states, two A-lines of the scan make one of the image.
        scan |= {"scan_line": number, "scan_y_mm": number / 4, "spacing_um": {"x": 20}}
        return frame("intensity", data, run=run, **scan)

    view = EnFace()
    for number in 0, 2:
        view.add(line(number), (0, 0.5))
    expected = 10 * np.log10(55) + np.array([0, np.nan, 2, np.nan])
    np.testing.assert_allclose(view.frame().data[:, 1], expected, rtol=1e-5)
    np.testing.assert_allclose(view.frame().data[0, ::2], [20, np.nan], rtol=1e-5)
    assert view.frame().meta["spacing_um"] == {"x": 20, "line": 250}
    assert view.frame().meta["depths_px"] == [0, 1]
    view.add(line(1, run="b"), (0, 0.5))
    assert list(np.isfinite(view.frame().data[:, 0])) == [False, True, False, False]


def band(nm, seq, run="a", name="stokes"):
    data = np.float32([2, nm / 1000, 0, -1])[:, None, None] * np.ones((2, 2), np.float32)
    return {name: frame(name, data, ("s", "y", "x"), seq, run, wavelength_nm=nm)}


def test_a_cube_tells_this_sweeps_bands_from_the_last_ones():
    cube = Cube()
    for bands in band(600, 1), band(500, 2), band(700, 3), band(500, 1, run="b"):
        cube.add(bands)
    scene = {"bands": cube.bands()}
    message, _ = picture("lctf", [], "s1", scene=scene, plots=["stokes_spectrum"])
    plot = message["plots"]["stokes_spectrum"]
    assert (plot["x"], plot["solid"]) == ([500, 600, 700], [True, False, False])
    assert plot["series"]["S₁/S₀"] == pytest.approx([0.25, 0.3, 0.35])
    assert message["wavelength_nm"] == 500
    chosen, _ = picture("lctf", [], "s1", scene=scene, wavelength_nm=690)
    assert chosen["panels"][0]["reading"]["value"] == pytest.approx(0.35)
    assert cube.forget_previous()
    assert len(cube.bands()) == 1


def test_a_spectrum_masks_what_the_panels_mask_and_keeps_estimates_apart():
    cube, dark = Cube(), band(600, 2, run="b")
    dark["stokes"].data[0] = -2
    for bands in band(700, 1, name="estimated_stokes"), band(500, 1, run="b"), dark:
        cube.add(bands)

    def spectrum(nm):
        view = {"plots": ["stokes_spectrum"], "wavelength_nm": nm}
        return picture("lctf", [], scene={"bands": cube.bands()}, **view)[0]["plots"][
            "stokes_spectrum"
        ]

    assert (spectrum(500)["series"]["S₃/S₀"], spectrum(500)["warning"]) == ([-0.5, None], "")
    assert (spectrum(700)["x"], spectrum(700)["warning"]) == ([700], "estimated")


def test_a_cube_keeps_within_its_memory(monkeypatch):
    monkeypatch.setattr(cube_module, "MAX_CUBE_BYTES", 2 * 64)
    cube = Cube()
    for seq in range(5):
        cube.add(band(500 + seq, seq))
    assert [each.wavelength_nm for each in cube.bands()] == [503, 504]


def test_an_estimate_keeps_its_name_on_screen_and_in_saved_values():
    cube, painter = Cube(), Painter()
    cube.add(band(500, 1, name="estimated_stokes"))
    message, _ = picture("lctf", [], "dop", painter=painter, scene={"bands": cube.bands()})
    assert message["panels"][0]["product"] == "estimated_stokes"
    saved = np.load(io.BytesIO(as_npz(painter.frames)))
    assert sorted(saved) == ["estimated_stokes", "headers"]
    assert json.loads(str(saved["headers"]))["estimated_stokes"]["meta"] == {"wavelength_nm": 500}
