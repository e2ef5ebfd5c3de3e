import numpy as np
import pytest

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.recording.contents import trial_products
from stokesd.daemon.rigs.underwater.rig import RIG
from stokesd.daemon.rigs.underwater.settings import UnderwaterProcessing
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing import descatter
from stokesd.protocol.recording import open_recording
from stokesd.sim.bench import View
from tests.recording.jobs import process
from tests.underwater.scenes import ANGLES, REAL_ANGLES, real_scene, scene

SMALL = {"simulation.height": 288, "simulation.width": 384}
ROTATED = {
    "devices.rotator.driver": "simulated",
    "processing.polarizer": "rotated",
    "simulation.camera": "plain",
}
COMPUTED = sorted(set(RIG.products) - {"raw"})


def feed(shots, **processing):
    """The products of `(seq, frame, meta)` in turn."""
    format = FrameFormat(shots[0][1].shape, "float64")
    setup = RIG.setup(UnderwaterProcessing(**processing), format, None)
    acquisitions = (Acquisition(seq, 0, frame, meta, setup) for seq, frame, meta in shots)
    return [p for a in acquisitions for p in a.products(frozenset({"descattered"}))]


def turns(count, images):
    return [(n, images[n % 4], {"polarizer_deg": ANGLES[n % 4]}) for n in range(4 * count)]


@pytest.mark.parametrize("camera", ["mosaic", "rotated"])
def test_the_tank_is_descattered_live_and_alike_offline(stokesd_rig, tmp_path, camera):
    rotated = {**ROTATED, "processing.angles_deg": [10, 60, 125], "acquisition.exposure_s": 0.008}
    rig = stokesd_rig("underwater", SMALL | (rotated if camera == "rotated" else {}), time_scale=20)
    live = rig.record("raw", *COMPUTED, frames=6).recording
    assert len(live["descattered"]) == (2 if camera == "rotated" else 6)
    found, meta = live["descattered"][1], live["descattered"].entry(1).meta
    truth, _ = rig.bench.truth(View(exposure_s=meta["exposure_s"]))
    step = len(truth) // len(found)
    truth = truth.reshape(len(found), step, -1, step).mean(axis=(1, 3))
    assert abs(np.mean((found - truth)[truth > 0])) < 0.03 * truth[truth > 0].mean()
    assert np.corrcoef(found.ravel(), truth.ravel())[0, 1] > 0.98
    assert (meta["p"], np.degrees(meta["d"])) == pytest.approx((0.6, 40), rel=0.005)
    assert 0 < meta["uncertainty"] < 0.03
    process(live.path, tmp_path / "again.zarr", products=COMPUTED)
    for name in COMPUTED:
        np.testing.assert_array_equal(
            open_recording(tmp_path / "again.zarr")[name][:], live[name][:]
        )


def test_trying_out_a_recording_warns_of_no_scene(caplog):
    format = FrameFormat((250, 334), "uint16", (0, 4095))
    setup = RIG.setup(UnderwaterProcessing(polarizer="mosaic"), format, None)
    assert trial_products(RIG, setup, frozenset({"descattered"}))["descattered"].meta["problem"]
    assert not caplog.records


def test_a_region_can_be_set_and_cleared(stokesd_rig):
    rig = stokesd_rig("underwater", SMALL, time_scale=5)
    rig.client.set({"processing.background": [0, 0.125, 0.5, 1]})
    water = rig.record("water", frames=1).recording["water"]
    assert water.entry(0).meta["background_region"] == [0, 0.125, 0.5, 1]
    assert water[0].sum() == water[0][:18, 96:].size == water[0][:18, 96:].sum()
    rig.client.set({"processing.background": None})
    assert rig.record("water", frames=1).recording["water"][0][:18, :96].mean() > 0.8


def test_a_real_driver_turns_the_polarizer(stokesd_rig):
    settings = {key: value for key, value in ROTATED.items() if not key.startswith("devices")}
    rig = stokesd_rig("underwater", SMALL | settings, wire={"rotator": "elliptec"}, time_scale=20)
    meta = rig.record("descattered", frames=4).recording["descattered"].entry(0).meta
    assert meta["angles_deg"] == pytest.approx(ANGLES, abs=0.1)
    assert meta["p"] == pytest.approx(0.6, abs=0.005)


def test_only_whole_turns_count():
    shots = turns(4, scene("none", 0, size=64)[0])
    made = feed(shots[2:9] + shots[13:14] + [(n + 16, *rest) for n, *rest in shots[:4]])
    assert [product.sources for product in made] == [(4, 5, 6, 7), (16, 17, 18, 19)]


def test_the_dark_level_is_taken_off():
    images = scene("none", 0, size=64)[0]
    (plain,), (raised,) = feed(turns(1, images)), feed(turns(1, images + 0.2), dark_counts=0.2)
    assert raised.meta["p"] == pytest.approx(plain.meta["p"], abs=1e-4)


def test_unpolarized_water_gives_nan_and_the_reason():
    (product,) = feed(turns(1, np.ones((4, 32, 32))))
    assert np.isnan(product.data).all()
    assert "Polarize the lamp" in product.meta["problem"]


@pytest.mark.parametrize(
    ("names", "processing", "message"),
    [
        (["a"], {}, "do not say their angle"),
        (["run2_45.png"], {"angle_from": "file name"}, "one number"),
        (["0.png", "45.png", "135.png"], {"angle_from": "file name"}, "no frame at 90"),
        (["a"], {"angles_deg": (0, 90, 180)}, "modulo 180"),
        (["a"], {"background": (0.5, 0.2, 0, 1)}, "rising fractions"),
        (["a"], {"background": (0.5, 0.501, 0, 1)}, "covers no pixel"),
    ],
)
def test_what_cannot_work_is_named(names, processing, message):
    with pytest.raises(ValueError, match=message):
        feed([(n, np.ones((32, 32)), {"file": name}) for n, name in enumerate(names)], **processing)


@pytest.mark.parametrize("every", [1, 3])
def test_a_real_folder_named_by_angle_is_processed(real_data, tmp_path, every):
    folder, angles = real_data / "underwater/Scene1_HT", REAL_ANGLES[::every]
    config = tmp_path / "rig.toml"
    config.write_text(
        f"""rig = "underwater"
        devices.replay = {{ driver = "replay", path = '{folder}', pattern = "*_c.bmp" }}
        processing = {{ angle_from = "file name", angles_deg = {list(angles)} }}
        """
    )
    process(config, tmp_path / "out.zarr")
    (found,) = open_recording(tmp_path / "out.zarr")["descattered"][:]
    np.testing.assert_array_equal(found, descatter(real_scene(folder)[0][::every], angles).target)


def test_the_real_mosaic_keeps_its_polarization_though_it_cannot_be_descattered(
    real_data, tmp_path
):
    frame, config = real_data / "polarization-mosaic/polarizer_IMX250MZR.png", tmp_path / "rig.toml"
    config.write_text(
        f"""rig = "underwater"
        devices.replay = {{ driver = "replay", path = '{frame}' }}
        processing.polarizer = "mosaic"
        """
    )
    process(config, tmp_path / "out.zarr", products=COMPUTED)
    out = open_recording(tmp_path / "out.zarr")
    discs = [out["aolp"][0][530:580, x // 2 - 25 : x // 2 + 25] for x in (390, 1000, 1620, 2180)]
    assert np.degrees(np.median(discs, axis=(1, 2))) == pytest.approx(
        [83.3, 43.6, 175.1, 135.6], abs=1
    )
    assert np.isnan(out["descattered"][0]).all()
    assert "degree of polarization" in out["descattered"].entry(0).meta["problem"]
