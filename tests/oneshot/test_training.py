import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from stokesd.daemon.training.examples import Crops
from stokesd.daemon.training.fit import ARCHITECTURES, fit
from stokesd.processing.oneshot import Network
from stokesd.protocol import CommandError
from stokesd.protocol.model import Model
from tests.lctf.rigs import in_process, sweep


def run_python(code, *arguments):
    command = [sys.executable, *code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["dl-m1", "dl-m2"])
def test_the_papers_models_reach_the_least_squares_optimum(name):
    rng = np.random.default_rng(0)
    shots = gaussian_filter(rng.uniform(0, 9, (6, 30, 33)), (0, 1, 1)).astype(np.float32)
    truth = np.stack([2 * shots, np.roll(shots, (3, -2), (1, 2)), shots**2, 0 * shots + 0.2])
    truth += rng.normal(0, 0.01, truth.shape).astype(np.float32)
    shots[0, 9, 9] = truth[1, 1, 20, 20] = np.nan
    network = fit(name, Crops(shots, truth), 1, rng)
    assert [k.shape[:2] for k in network.weights.kernels] == [
        layer[:2] for layer in ARCHITECTURES[name].layers
    ]
    taps = sliding_window_view(shots, (7, 7), (1, 2)).reshape(-1, 49).astype(float)
    design, wanted = np.c_[taps, np.ones(len(taps))], truth[..., 3:-3, 3:-3].reshape(4, -1).T
    usable = np.isfinite(design.sum(axis=1) + wanted.sum(axis=1))
    best = design[usable] @ np.linalg.lstsq(design[usable], wanted[usable])[0]
    found = np.stack([network.estimate(shot)[:, 3:-3, 3:-3] for shot in shots], axis=1)
    np.testing.assert_allclose(found.reshape(4, -1).T[usable], best, atol=1e-3)


@pytest.mark.skipif(not find_spec("optax"), reason="needs the `training` extra")
def test_training_finds_a_rule_that_is_there():
    """In its own process, since JAX's threads would upset the tests that start processes."""
    done = run_python(["-c", f"import runpy; runpy.run_path({__file__!r})['learn']()"])
    assert done.returncode == 0, done.stderr


def learn():
    rng = np.random.default_rng(0)
    shots = rng.uniform(0, 1, (200, 40, 40)).astype(np.float32)
    truth = np.stack([2 * shots, np.roll(shots, 1, 2), np.abs(shots - 0.5), 0 * shots + 0.2])
    truth[:, :, 20, 20] = np.nan
    network = fit("dilated", Crops(shots[1:], truth[:, 1:]), 300, rng)
    error = np.sqrt(
        np.nanmean((network.estimate(shots[0]) - truth[:, 0])[..., 1:] ** 2, axis=(1, 2))
    )
    assert error.max() < 0.07, error  # The best linear rule leaves 0.14 in S2.


def test_from_recorded_sweeps_to_a_published_estimate(tmp_path):
    bands, path = {"wavelengths_nm": [550, 650], "exposure_s": 0.01}, tmp_path / "model.npz"
    with in_process(tmp_path) as (host, client):
        for seed in 2 * [0, 1, 2]:
            client.set({"simulation.seed": seed})
            sweep(client, **bands)
        train = ["-m", "stokesd.daemon", "train", "--angle", "159", "-o"]
        done = run_python(train, path, host.recorder.folder)
        assert "trained on 4 simulated targets, and scored on 1 others" in done.stdout, done.stderr
        assert done.stdout.count("which shows a held-out target") == 1
        scores = Model.load(path).trained.scores
        assert list(scores) == ["minimum norm", "TwIST", "trivial", "affine", "dl-m1"]
        assert scores["dl-m1"]["psnr_db"][0] > scores["minimum norm"]["psnr_db"][0] + 3
        assert "must be a new file" in run_python(train, path, host.recorder.folder).stderr

        client.set({"model": str(path)})
        with pytest.raises(CommandError, match="one shot cannot measure it"):
            client.subscribe("stokes")
        for plan, message in (
            ({"angles_deg": 27}, "other angles"),
            ({"wavelengths_nm": 600}, "not for 600"),
        ):
            with pytest.raises(CommandError, match=message):
                client.command("sweep", {"plan": bands | plan})
        with client.subscribe("estimated_stokes") as frames:
            recording = sweep(client, **bands)
            frame = frames.receive()
        assert recording.products == ["estimated_stokes", "raw"]
        assert set(recording["raw"].log["waveplate_deg"]) == {159}
        model = Model.load(path)
        shot = np.tensordot(model.trained.rows[0], host.devices.table.bench.truth(550), 1)
        expected = Network.from_arrays(model.arrays).estimate(shot)
        assert np.nanmedian(np.abs(frame.data - expected) / expected[0]) < 0.015
        assert "jax" not in sys.modules
