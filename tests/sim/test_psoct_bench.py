"""The bench as a source of frames: format, repeatability, memory, settings and the eye."""

import tomllib
import tracemalloc
import weakref

import numpy as np
import pytest

from stokesd.sim.bench import View
from stokesd.sim.psoct import Eye, Layers, PsOctBench, PsOctSimulation
from tests.sim.psoct_reconstruction import decomposition, jones_field, local_jones


def bench(**settings):
    return PsOctBench(PsOctSimulation(**{"a_lines": 16, "samples": 512} | settings))


def test_the_default_is_a_full_frame_of_left_aligned_12_bit_words():
    b = PsOctBench()
    frame = b.frame(View())
    assert frame.shape == b.format.shape == (2, 800, 2048)
    assert frame.dtype.str == b.format.dtype == "<u2"
    assert frame.flags.c_contiguous
    assert not frame.flags.writeable
    assert np.bitwise_or.reduce(frame, None) == 0xFFF0
    assert 0 < frame.min() < frame.max() < 0xFFF0
    assert (b.frame_rate_hz, b.settings.depths) == (125, 512)


def test_a_view_gives_the_same_frame_in_any_order_on_any_bench():
    views = [View(i, scan_y_mm=y, beam=on) for i in (0, 1) for y, on in ((0, 1), (1, 1), (0, 0))]
    one, other = bench(), bench()
    frames = [one.frame(view) for view in views]
    for view, frame in reversed(list(zip(views, frames, strict=True))):
        assert np.array_equal(other.frame(view), frame)
    assert len({frame.tobytes() for frame in frames}) == len(views)


def test_streaming_repeats_a_ring_and_makes_nothing_new():
    b = bench(sample="layers", ring_frames=3)
    frames = [b.frame(View(i, time_s=i, scan_y_mm=i, rotator_deg=i)) for i in range(12)]
    assert all(frame is frames[i % 3] for i, frame in enumerate(frames))
    assert np.array_equal(b.truth(View(7)).jitter_samples, b.truth(View(1)).jitter_samples)


def test_independent_frames_and_other_samples_share_no_noise():
    b = bench(sample="nothing", background=0, jitter_samples=0, independent_frames=True)
    b = b.with_sample("nothing", fixed_pattern=[], reference_line=False)
    frames = [b.frame(View(i)) for i in (0, 1, 4)]
    frames.append(b.with_sample({"kind": "mirror", "snr_db": -100}).frame())
    assert np.abs(np.corrcoef(np.reshape(frames, (4, -1))) - np.eye(4)).max() < 0.04


def test_kept_frames_are_bounded_and_go_with_the_bench(monkeypatch):
    monkeypatch.setattr("stokesd.sim.psoct.bench._KEPT_BYTES", 5 * 4 * 16 * 512)
    b = bench(ring_frames=1000)
    frames = [weakref.ref(b.frame(View(i, scan_y_mm=i / 10))) for i in range(12)]
    assert sum(frame() is not None for frame in frames) == 5
    assert b.frame(View(5)) is b.frame(View(0))
    del b
    assert all(frame() is None for frame in frames)


def test_a_wide_frame_is_made_in_pieces_that_join():
    b = bench(sample={"kind": "scatterer", "top_px": 32, "tilt_px": 40}, a_lines=9000, samples=256)
    power = (np.abs(jones_field(b)[::50]) ** 2).sum((2, 3))
    inside = b.truth().labels[::50] > 0
    above = ~np.roll(inside, -2, 1) & ~inside & (np.arange(64) > 3)
    assert np.mean(power[inside] > 10 * np.median(power[above])) > 0.95
    assert np.mean(power[above] > 10 * np.median(power[above])) < 0.01


def test_working_memory_does_not_grow_with_width(monkeypatch):
    monkeypatch.setattr("stokesd.sim.psoct.renderer._SLAB_PIXELS", 2**13)

    def extra_bytes(a_lines):
        b = bench(a_lines=a_lines)
        tracemalloc.start()
        try:
            frame = b.frame()
            return tracemalloc.get_traced_memory()[1] - frame.nbytes
        finally:
            tracemalloc.stop()

    assert extra_bytes(2048) < 1.3 * extra_bytes(256)


@pytest.mark.parametrize("seed", range(24))
def test_any_size_and_sample_gives_a_frame_and_its_truth(seed):
    rng = np.random.default_rng(seed)
    kinds = ["eye", "glass", "layers", "mirror", "nothing", "scatterer", "waveplate"]
    states = ["depth-encoded", "alternating", "single"][seed % 3]
    a_lines = int(rng.integers(1, 40)) * (2 if states == "alternating" else 1)
    samples = 4 * int(rng.integers(16 if kinds[seed % 7] == "eye" else 190, 400))
    b = bench(sample=kinds[seed % 7], input_states=states, a_lines=a_lines, samples=samples)
    view = View(seed, scan_y_mm=rng.uniform(-8, 8), rotator_deg=rng.uniform(-400, 400))
    frame, truth = b.frame(view), b.truth(view)
    assert frame.shape == (2, a_lines, samples)
    assert not np.isin(frame, b.format.clip).any()
    entropy = truth.local_entropy(3)
    assert entropy.shape == truth.snr_db.shape == (b.settings.positions, b.settings.depths)
    assert np.array_equal(np.isfinite(truth.snr_db), truth.labels > 0)
    assert np.array_equal(np.isnan(entropy), np.isnan(truth.local_retardation(3)))
    assert not ((entropy < 0) | (entropy > 1)).any()


def test_users_define_layers_in_toml():
    table = tomllib.loads("""
        a_lines = 4
        [sample]
        kind = "layers"
        top_px = 20
        layers = [
            { name = "tendon", thickness_px = 30, birefringence = 2e-3, axis_deg = 90 },
            { name = "pigment", thickness_px = 10, entropy = 0.8 },
        ]
    """)
    settings = PsOctSimulation.model_validate(table)
    assert PsOctSimulation.model_validate_json(settings.model_dump_json()) == settings
    truth = PsOctBench(settings).truth()
    assert list(np.flatnonzero(truth.mask("tendon")[0])) == list(range(20, 50))
    assert list(np.flatnonzero(truth.mask("pigment")[0])) == list(range(50, 60))
    assert truth.axis[0, 30] == pytest.approx(np.pi / 2)
    assert np.flatnonzero(np.isfinite(truth.local_entropy(5)[0]))[[0, -1]].tolist() == [22, 56]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample": "retina"}, "'eye', 'glass'"),
        ({"sample": {"kind": "mirror", "depth": 3}}, "Extra inputs"),
        ({"sample": {"kind": "mirror", "depth_px": -1024}}, "within 1024"),
        ({"sample": "waveplate", "samples": 512}, "only 128 depths"),
        ({"sample": {"kind": "scatterer", "top_px": 600}}, "only 512 depths"),
        ({"sample": {"kind": "scatterer", "diattenuation_per_mm": 5}}, "limited to 10"),
        ({"sample": {"kind": "layers", "layers": [{}, {}]}}, "needs a thickness_px"),
        ({"input_states": "alternating", "a_lines": 7}, "even number"),
        ({"delay_px": 1020}, "between 8 and 1016"),
        ({"a_lines": 10**6}, "limited to"),
        ({"gain": float("nan")}, "finite"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        PsOctSimulation(**settings)


@pytest.mark.parametrize("separation", [0, 128])
def test_truth_refuses_a_separation_outside_the_range(separation):
    with pytest.raises(ValueError, match="between 1 and 127"):
        bench(sample=Layers()).truth().local_entropy(separation)


@pytest.fixture(scope="module")
def eye():
    return PsOctBench(PsOctSimulation(a_lines=200))


def test_the_eye_has_its_tissues_in_their_places(eye):
    truth = eye.truth()
    x, z = ({n: np.nonzero(truth.mask(n))[axis].mean() for n in truth.names} for axis in (0, 1))
    assert x["cornea"] < x["limbus"] < x["trabecular meshwork"] < x["sclera"]
    assert x["lens"] < x["iris"] < x["ciliary body"]
    assert z["conjunctiva"] < z["sclera"] < z["ciliary body"] < z["iris"] < z["lens"]
    thickness_mm = truth.mask("cornea")[20].sum() * 6.9e-3
    assert 0.5 < thickness_mm < 0.7


def test_the_fringes_of_the_eye_show_its_tissues(eye):
    truth, field = eye.truth(), jones_field(eye)
    local = local_jones(field[:, :-4], field[:, 4:])
    local /= np.linalg.norm(local, axis=(2, 3), keepdims=True)
    entropy = {name: decomposition(local[truth.mask(name)[:, 2:-2]])[0] for name in truth.names}
    assert entropy["conjunctiva"] < entropy["sclera"] < entropy["pigment epithelium"]
    assert entropy["cornea"] < 0.3 < 0.7 < entropy["pigment epithelium"]
    measured = 10 * np.log10((np.abs(field) ** 2).mean((2, 3)))
    tissue = truth.snr_db > 10
    assert np.corrcoef(measured[tissue], truth.snr_db[tissue])[0, 1] > 0.6


def test_the_eye_moves_a_little_and_changes_along_the_slow_axis(eye):
    def changed(bench, view):
        return np.mean(bench.truth(view).labels != bench.truth().labels)

    assert 0 < changed(eye, View(1)) < 0.03
    assert changed(eye.with_sample(Eye(motion_um=0)), View(1)) == 0
    assert changed(eye, View(scan_y_mm=2)) > 0.15
    assert not eye.truth(View(scan_y_mm=3)).mask("sphincter")[20:].any()
    assert not eye.truth(View(beam=False)).labels.any()
    assert eye.frame(View(scan_y_mm=-1e-9)) is eye.frame()
