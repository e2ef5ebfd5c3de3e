import numpy as np
import pytest

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.rigs.oct.rig import RIG
from stokesd.daemon.rigs.oct.settings import OctProcessing
from stokesd.drivers.kinds import FrameFormat
from stokesd.protocol import Calibration
from stokesd.protocol.recording import open_recording
from stokesd.sim.bench import View
from stokesd.sim.oct import OctBench, OctSimulation
from tests.recording.jobs import process

SMALL = {"simulation.a_lines": 64, "simulation.photons": 2000}
COMPUTED = sorted(set(RIG.products) - {"raw"})


def products(frame, calibration=None, meta=None, **processing):
    format = FrameFormat(frame.shape, frame.dtype.name)
    setup = RIG.setup(OctProcessing(**processing), format, calibration)
    made = Acquisition(0, 0, frame, meta or {}, setup).products(frozenset(COMPUTED))
    return {product.name: product for product in made}


def peak(line_db):
    """Its place, and how many pixels lie within 6 dB of it."""
    return np.nanargmax(line_db), np.sum(line_db > np.nanmax(line_db) - 6)


def test_the_polynomial_puts_a_mirror_at_its_depth_and_makes_it_sharp():
    mirror = {"kind": "mirror", "depth_um": 900}
    bench = OctBench(OctSimulation(sample=mirror, a_lines=32, dispersion_rad=0))
    dark = Calibration("oct", {"background": bench.frame(View(beam=False)).mean(axis=0)})
    frame = bench.frame(View())
    image = products(frame, dark, wavelength_polynomial_nm=bench.wavelength_polynomial_nm)[
        "intensity"
    ]
    place, width = peak(image.data[0])
    assert place * image.meta["spacing_um"]["z"] == pytest.approx(900, abs=1)
    assert width <= 3
    assert peak(products(frame, dark)["intensity"].data[0])[1] > 50


@pytest.mark.parametrize("change", [{"exposure_s": 0.02}, {"spectrometer_exposure_s": 1e-5}])
def test_a_background_from_another_exposure_is_not_subtracted(change):
    source, then = 1000 + 500 * np.cos(0.3 * np.arange(256)), {"exposure_s": 0.01}
    frame = 2 * source + np.random.default_rng(0).normal(size=(16, 256))
    dark = Calibration("oct", {"background": source}, report={"background": then})
    assert products(frame, dark, then)["field"].meta["background"] == "calibration"
    field = products(frame, dark, then | change)["field"]
    assert field.meta["background"] == "mean"
    np.testing.assert_array_equal(field.data, products(frame)["field"].data)
    for spectra, background in (frame, "calibration"), (frame[:4], "auto"):
        with pytest.raises(ValueError, match="measure the background again"):
            products(spectra, dark, then | change, background=background)


def test_division_by_the_source_gives_the_transform_of_a_flat_spectrum():
    k = np.arange(512)
    source, fringe = 0.2 + np.exp(-(((k - 200) / 90) ** 2)), 0.1 * np.cos(0.3 * k)
    frame = np.tile(100 + 1000 * source * (1 + fringe), (8, 1))
    dark = Calibration("oct", {"background": 100 + 1000 * source})
    found = products(frame, dark, divide_by_source=True, dark_counts=100)["field"].data[0]
    expected = np.fft.fft(1200 * fringe * np.hanning(512))[:256]
    np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("roll_off", [0, 4])
def test_attenuation_of_a_uniform_scatterer(roll_off):
    rng, z_mm = np.random.default_rng(0), 0.004 * np.arange(512)
    envelope = (z_mm > 0.2) * np.exp(-3 * z_mm / 1.4) * 10 ** (-roll_off * z_mm / 20)
    field = envelope * (rng.standard_normal((200, 512)) + 1j * rng.standard_normal((200, 512)))
    frame = np.fft.irfft(field, 1024) + 1e-4 * rng.standard_normal((200, 1024))
    options = {"depth_step_um": 4, "refractive_index": 1.4, "roll_off_db_per_mm": roll_off}
    found = products(frame, **options)["attenuation"].data
    assert np.mean(found[:, 60:150]) == pytest.approx(3, rel=0.05)
    assert "attenuation" not in products(frame)


def test_one_corrupt_spectrum_spoils_only_its_own_line():
    frame = np.random.default_rng(0).standard_normal((1, 40, 256)).astype(np.float32)
    frame[0, 11, 5] = np.nan
    made = products(frame, depth_step_um=3)
    for name in "intensity", "ballistic":
        assert np.flatnonzero(np.isnan(made[name].data).any(axis=1)).tolist() == [11]


@pytest.mark.parametrize(
    ("shape", "processing", "message"),
    [
        ((2, 16, 64), {}, "psoct rig"),
        ((2, 64), {}, "no background"),
        ((16, 64), {"background": "calibration"}, "has none"),
        ((16, 64), {"wavelength_polynomial_nm": (0.05, 510)}, "lowest power first"),
        ((16, 64), {"divide_by_source": True}, "balanced"),
        ((16, 64), {"window": 4}, "odd"),
        ((16, 64), {"rank": 9}, "rank"),
    ],
)
def test_settings_that_do_not_suit_are_named(shape, processing, message):
    with pytest.raises(ValueError, match=message):
        products(np.zeros(shape) + np.sin(np.arange(64)), **processing)


@pytest.mark.parametrize("pattern", ["raster", "circle"])
def test_live_products_are_reproduced_offline(stokesd_rig, tmp_path, pattern):
    rig = stokesd_rig("oct", {**SMALL, "acquisition.scan.pattern": pattern})
    live = rig.record("raw", *COMPUTED, frames=2).recording
    assert live["ballistic"].entry(1).meta["scan_pattern"] == pattern
    surface = np.argmax(live["ballistic"][0].mean(axis=0)[20:] > 55) + 20
    assert surface * live["ballistic"].entry(0).meta["spacing_um"]["z"] == pytest.approx(150, abs=3)
    process(live.path, tmp_path / "again.zarr", products=COMPUTED)
    for name in COMPUTED:
        np.testing.assert_array_equal(
            open_recording(tmp_path / "again.zarr")[name][:], live[name][:]
        )


def test_calibrating_a_running_rig_sharpens_its_mirror(stokesd_rig):
    mirror = {"kind": "mirror", "depth_um": 700}
    settings = {"simulation.sample": mirror, "calibration.automatic": False}
    rig = stokesd_rig("oct", {**SMALL, **settings})
    assert peak(rig.record("intensity", frames=1).recording["intensity"][0][0])[1] > 30
    for step in "background", "mirror_a", "mirror_b":
        rig.client.calibrate(step)
    assert peak(rig.record("intensity", frames=1).recording["intensity"][0][0])[1] <= 3


def test_the_real_scans_replay_through_serve_and_show_their_surface(real_data, tmp_path):
    curves = (real_data / "oct-spectra/mirrors/reference_calib.npz").as_posix()
    config = tmp_path / "rig.toml"
    config.write_text(
        f"""rig = "oct"
        devices.replay = {{ driver = "replay", path = '{real_data / "oct-spectra/bscans"}' }}
        [calibration]
        resampling = {{ path = '{curves}', variable = "klinear", holds = "index" }}
        dispersion = {{ path = '{curves}', variable = "dispersion" }}
        """
    )
    with DaemonProcess("serve", config) as daemon, daemon.client() as client:
        frames = client.subscribe("intensity", queue=20)
        client.start()
        images = np.array([frames.receive().data for _ in range(10)])
    assert images.shape == (10, 100, 512)
    profile = images.mean(axis=(0, 1))
    assert 30 < np.argmax(profile[10:]) + 10 < 80
    assert profile[60] > profile[400] + 10
    power = np.mean(10 ** (images[:, :, 20:] / 10), axis=0)
    left, right = (20 + np.argmax(side.mean(axis=0)) for side in (power[:8], power[-8:]))
    assert 30 < right < left - 15 < 65, "a tilted surface"
