import tomllib
from dataclasses import replace

import numpy as np
import pytest

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.rigs.psoct.rig import RIG
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing import a_lines, cloude_pottier
from stokesd.protocol.strict import validate
from stokesd.sim.bench import View
from stokesd.sim.psoct import IDEAL, Layer, Layers, PsOctBench, PsOctSimulation, Scatterer
from tests.oct.chain import Chain, small

COMPUTED = [name for name in RIG.products if name != "raw"]
OPTICS = {"pixel_um": 9.522, "wavelength_nm": 1297.0}
PLAIN = Scatterer(top_px=16)


def without(calibration, *names):
    arrays = {name: array for name, array in calibration.arrays.items() if name not in names}
    return replace(calibration, arrays=arrays)


@pytest.mark.parametrize("states", ["depth-encoded", "alternating"])
@pytest.mark.parametrize("birefringence", [5e-4, 3e-3])
def test_retardation_from_raw_fringes(states, birefringence):
    error, true = small(input_states=states).retardation_error(birefringence, 25)
    assert abs(error) < 0.02 * true


@pytest.mark.parametrize("snr_db", [10, 30])
@pytest.mark.parametrize("entropy", [0, 0.15, 0.5, 0.9])
def test_entropy_from_raw_fringes_with_unequal_noise(entropy, snr_db):
    bias = small(input_states="depth-encoded").entropy_bias(entropy, snr_db)
    assert abs(bias.mean()) <= 0.05


@pytest.mark.parametrize("reference_line", [True, False])
def test_calibration_takes_the_instrument_out_of_the_entropy(reference_line):
    chain = small(seed=7, reference_line=reference_line, spectral_mismatch_rad=3.0)
    delay = chain.calibration.arrays["delay"]
    assert delay == pytest.approx(chain.bench.instrument.delay_px, abs=0.05)
    assert chain.interior(PLAIN, "entropy").mean() < 0.01
    rough = without(chain.calibration, "q_hv", "q_12", "q_depth")
    assert chain.interior(PLAIN, "entropy", calibration=rough).mean() > 0.1


def test_a_depolarizing_layer_is_told_apart_and_empty_space_is_nan():
    layers = Layers(
        layers=[Layer(thickness_px=50, birefringence=1e-3), Layer(thickness_px=50, entropy=0.7)]
    )
    entropy = small(input_states="depth-encoded").products(layers, "entropy")["entropy"].data
    assert entropy[:, 50:80].max() < 0.1 < 0.3 < entropy[:, 100:130].min()
    assert np.isnan(entropy[:, :30]).all()
    assert np.isnan(entropy[:, 150:]).all()


def test_physical_products_agree_with_the_sample():
    chain = small(input_states="depth-encoded")
    sample = Scatterer(
        top_px=16,
        birefringence=4e-4,
        axis_deg=70,
        attenuation_per_mm=2,
        snr_db=40,
        diattenuation_per_mm=1,
    )
    got = {n: p.data for n, p in chain.products(sample, *COMPUTED, **OPTICS).items()}
    near = np.s_[:, 30:80]
    step_mm = 9.522e-3 / 1.38
    assert got["birefringence"][near].mean() == pytest.approx(4e-4, rel=0.05)
    assert np.degrees(got["optic_axis"][near].mean()) == pytest.approx(70, abs=2)
    assert got["diattenuation"][near].mean() == pytest.approx(4 * step_mm, rel=0.2)
    assert got["attenuation"][near].mean() == pytest.approx(2, rel=0.25)
    turned = 4 * np.pi * 4e-4 * 60 * step_mm / 1297e-6
    assert got["cumulative_retardation"][:, 77].mean() == pytest.approx(turned, abs=0.08)
    assert got["dopu"][near].mean() > 0.98
    assert got["cumulative_entropy"][near].mean() < 0.03


@pytest.mark.usefixtures("threads_for_little_work")
def test_every_product_is_as_its_dimensions_say_and_the_same_alone_or_on_more_threads():
    chain = small(input_states="depth-encoded")
    together = chain.products("eye", *COMPUTED, threads=1, **OPTICS)
    assert sorted(together) == sorted(COMPUTED)
    assert not [(a, b) for a in RIG.products for b in RIG.products if a != b and b.startswith(a)]
    frame, setup = chain.bench.with_sample("eye").frame(), chain.setup(threads=3, **OPTICS)
    for name, product in together.items():
        sizes = dict(zip(product.dims, product.data.shape, strict=True))
        assert (sizes["x"], sizes["z"]) == (96, 256)
        assert product.data.dtype in (np.float32, np.complex64)
        assert np.isfinite(product.data).mean() > 0.05
        (alone,) = Acquisition(0, 0, frame, {}, setup).products(frozenset({name}))
        np.testing.assert_array_equal(alone.data, product.data, err_msg=name)


def test_depths_that_alias_are_nan_and_those_above_are_right():
    entropy = small(sweep_nonlinearity=0.1).products(PLAIN, "entropy")["entropy"].data
    assert np.isnan(entropy[:, 225:]).all()
    assert np.nanmax(entropy[:, 32:].mean(axis=0)) < 0.05


def test_without_a_calibration_only_intensity_is_given():
    chain = small(input_states="depth-encoded")
    refused = chain.setup(None, separation=4, noise_correction="none").processor.refused
    assert set(COMPUTED) - set(refused) == {"intensity"}
    assert "stokesd calibrate" in refused["retardation"]
    assert chain.products(PLAIN, *COMPUTED, calibration=None)["intensity"].data.shape == (96, 256)


def test_without_a_noise_calibration_entropy_is_refused_estimated_or_labelled():
    chain = small(input_states="depth-encoded")
    deaf = {"calibration": without(chain.calibration, "noise")}
    assert "noise_depths" in chain.setup(**deaf).processor.refused["entropy"]
    sample = Scatterer(top_px=110, thickness_px=60, snr_db=15, attenuation_per_mm=0)

    def entropy(**processing):
        product = chain.products(sample, "entropy", **deaf, **processing)["entropy"]
        return product.data[:, 120:160].mean(), product.meta["noise_correction"]

    assert entropy(noise_depths=(70, 100)) == (pytest.approx(0, abs=0.05), "covariance")
    assert entropy(noise_correction="none") == (pytest.approx(0.3, abs=0.15), "none")
    with pytest.raises(ValueError, match="hold signal"):
        entropy(noise_depths=(120, 160))


def test_uncorrected_jitter_refuses_what_it_would_spoil():
    chain = small(seed=7, reference_line=False, spectral_mismatch_rad=3.0)
    assert set(chain.setup(**OPTICS).processor.refused) == {"cumulative_entropy"}
    assert "jitter" in chain.setup(order="input").processor.refused["entropy"]


def test_attenuation_allows_for_roll_off():
    sample = Scatterer(top_px=16, attenuation_per_mm=1, snr_db=40)
    chain, nyquist_mm = small(input_states="depth-encoded"), 512 * 9.522e-3
    found = chain.interior(sample, "attenuation", roll_off_6db_mm=nyquist_mm, **OPTICS)
    assert np.nanmean(found[:, :100]) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("axis_deg", [20, 110])
def test_through_aligned_fibres_the_fast_axis_needs_no_calibration(axis_deg):
    bench = PsOctBench(PsOctSimulation(**IDEAL, samples=512, a_lines=16, delay_px=128))
    frame = bench.with_sample(Scatterer(top_px=8, birefringence=1e-3, axis_deg=axis_deg)).frame()
    lines = a_lines(frame, background=np.full(512, 32768))
    jones = lines.reshape(2, 16, 2, 128).transpose(1, 3, 0, 2)
    axis = cloude_pottier(jones, separation=4).optic_axis[:, 20:100]
    assert np.degrees(np.median(axis)) == pytest.approx(axis_deg, abs=1)


def test_one_input_state_gives_no_jones_matrix():
    chain = small(input_states="single")
    given = set(COMPUTED) - set(chain.setup(**OPTICS).processor.refused)
    assert given == {"intensity", "attenuation", "stokes", "dopu"}
    sample = Scatterer(top_px=16, birefringence=2e-4, axis_deg=20)
    got = chain.products(sample, "stokes", "cumulative_retardation", circular_input=True)
    assert got["stokes"].data.shape == (4, 1, 96, 512)
    turned = 4 * np.pi * 2e-4 * 100 * 9.522 / 1.38 / 1.297
    assert got["cumulative_retardation"].data[:, 117].mean() == pytest.approx(turned, abs=0.1)


def test_alternating_states_on_the_way_back_of_a_scan():
    chain = small(input_states="alternating")
    frame = chain.bench.with_sample(PLAIN).frame()

    def jones(data, **meta):
        return Acquisition(0, 0, data, meta, chain.setup()).products(frozenset({"jones"}))[0]

    back = jones(frame[:, ::-1], scan_backward=True, scan_step_mm=0.01)
    np.testing.assert_array_equal(back.data[::-1], jones(frame).data)
    assert back.meta["spacing_um"] == {"x": 20}


def test_the_papers_preset_reads_low_and_can_be_left_again():
    chain, sample = small(input_states="depth-encoded"), Scatterer(top_px=16, birefringence=2e-3)
    ours, papers = (
        chain.interior(sample, "birefringence", preset=preset, **OPTICS).mean()
        for preset in ("default", "paper")
    )
    assert 0.7 < papers / ours < 0.97
    paper = RIG.Processing(preset="paper", separation=3)
    assert (paper.separation, paper.order) == (3, "input")
    left = overlaid(paper.model_dump(exclude_unset=True), {"preset": "default"})
    assert RIG.Processing(**left) == RIG.Processing(separation=3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": (10, 7)}, "must be odd"),
        ({"weighting": "norm"}, "distorts the noise"),
        ({"noise_depths": (9, 3)}, "from, to"),
        ({"noise_depths": (200, 300)}, "usable depths"),
        ({"separation": 256}, "only 256 depths"),
        ({"depths": 300}, "between 1 and 256"),
        ({"input_states": "single"}, "input_states was 'depth-encoded'"),
    ],
)
def test_bad_settings_are_named(change, message):
    chain = small(input_states="depth-encoded")
    with pytest.raises(ValueError, match=message):
        RIG.setup(validate(RIG.Processing, change), chain.bench.format, chain.calibration)


def test_a_calibration_that_does_not_fit_is_refused():
    chain = small(input_states="depth-encoded")
    format, calibration = chain.bench.format, chain.calibration
    recurved = replace(calibration, arrays={**calibration.arrays, "resampling": np.arange(1024.0)})
    for other_format, other, message in [
        (replace(format, shape=(2, 96, 2048)), calibration, "samples was 1024"),
        (replace(format, acquisition={"gain": 2.0}), calibration, "gain was 1"),
        (format, recurved, "another resampling curve"),
        (FrameFormat((96, 1024), "<u2"), None, "two channels"),
    ]:
        with pytest.raises(ValueError, match=message):
            RIG.setup(RIG.Processing(), other_format, other)


def test_the_template_has_the_simulated_instruments_own_scale(tmp_path):
    config = parse_config(tomllib.loads(RIG.template()), tmp_path)
    for key in "pixel_um", "wavelength_nm", "refractive_index", "input_states":
        assert getattr(config.processing, key) == getattr(config.simulation, key)


def test_zero_delay_gives_the_empty_space_above_a_sample_no_entropy():
    chain = Chain(a_lines=64, samples=512, sample="scatterer")
    setup = chain.setup()
    for index in range(chain.bench.settings.ring_frames):
        acquisition = Acquisition(0, 0, chain.bench.frame(View(index)), {}, setup)
        (entropy,) = acquisition.products(frozenset({"entropy"}))
        assert np.isnan(entropy.data[:, :20]).all()
        assert np.isfinite(entropy.data[:, 50:100]).all()
