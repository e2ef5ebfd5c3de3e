import io
import json

import numpy as np
import pytest
from scipy.fft import dctn, idctn
from scipy.signal import correlate2d

from stokesd.processing.oneshot import Network, Scores, Weights, fit_affine, minimum_norm, twist
from stokesd.processing.polarimetry import analyzer_rows
from stokesd.protocol.model import Model, Trained

ROW = analyzer_rows(114, 0)[0]
RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(1, 2, (41, 50)).astype(np.float32)


def random_network(layers, relu):
    rng, inputs, kernels = np.random.default_rng(1), 1, []
    for count, size, _ in layers:
        kernels.append(rng.normal(0, 0.3, (count, size, size, inputs)).astype(np.float32))
        inputs = count
    biases = tuple(rng.normal(size=len(kernel)).astype(np.float32) for kernel in kernels)
    weights = Weights(tuple(kernels), biases, np.float32([1, 2, 3, 4]))
    return Network(weights, tuple(layer[2] for layer in layers), relu, 1.5, 0.3)


def by_scipy(network, image):
    seen = (image.astype(float) - network.offset) / network.scale
    values = [np.pad(seen, network.radius, "symmetric")]
    kernels, biases, direct = network.weights
    for depth, dilation in enumerate(network.dilations):
        before = np.array(values)
        values = np.maximum(values, 0) if depth and network.relu else values
        count, size, _, inputs = kernels[depth].shape
        wide = np.zeros((count, *[(size - 1) * dilation + 1] * 2, inputs))
        wide[:, ::dilation, ::dilation] = kernels[depth]
        values = [
            bias + sum(correlate2d(v, taps[..., i], "valid") for i, v in enumerate(values))
            for taps, bias in zip(wide, biases[depth], strict=True)
        ]
        if network.relu and count == inputs:
            values = values + before[:, dilation:-dilation, dilation:-dilation]
    return network.scale * (values + np.multiply.outer(direct, seen))


@pytest.mark.parametrize(
    ("layers", "relu"),
    [
        ([(4, 1, 1), (4, 7, 1)], False),
        ([(8, 3, 1), (4, 5, 1)], False),
        ([(5, 3, 1), (5, 3, 4), (4, 1, 1)], True),
    ],
)
def test_inference_agrees_with_scipy_and_keeps_masks(layers, relu):
    network = Network.from_arrays(random_network(layers, relu).arrays())
    np.testing.assert_allclose(network.estimate(IMAGE), by_scipy(network, IMAGE), atol=2e-5)
    holed = IMAGE.copy()
    holed[20, 20] = np.nan
    estimate = network.estimate(holed)
    assert np.isnan(estimate[:, 20, 20]).all()
    assert np.isfinite(estimate[:, 21 + network.radius :]).all()


@pytest.mark.parametrize("weight", [1e-4, 0.01, 0.3])
def test_twist_reaches_the_closed_form_minimum(weight):
    """The cheapest way to explain a coefficient is with the parameter that is seen most."""
    seen = dctn(IMAGE.astype(float), norm="ortho")
    s0 = np.sign(seen) * np.maximum(np.abs(seen) - weight / ROW[0], 0) / ROW[0]
    estimate = twist(IMAGE, ROW, weight=weight)
    np.testing.assert_allclose(estimate[0], idctn(s0, norm="ortho"), atol=1e-3)
    assert np.abs(estimate[1:]).max() < 1e-3


def test_simple_baselines():
    np.testing.assert_allclose(
        minimum_norm(IMAGE, ROW)[:, 0, 0], np.linalg.pinv([ROW])[:, 0] * IMAGE[0, 0], rtol=1e-5
    )
    line = np.array([[2, 0.1, -0.3, 0], [0.5, 0, 1, -1]])
    truth = line[0, :, None] * IMAGE.ravel() + line[1, :, None]
    np.testing.assert_allclose(fit_affine(IMAGE.ravel(), truth), line, atol=1e-5)


def test_scores_agree_with_scikit_image():
    metrics = pytest.importorskip("skimage.metrics")
    truth = np.multiply.outer([1, 0.3, -0.2, 0.1], IMAGE).astype(np.float32)
    estimate = truth + np.random.default_rng(2).normal(0, 0.05, truth.shape).astype(np.float32)
    scores = Scores()
    scores.add(truth, estimate)
    result, peak = scores.result(), float(IMAGE.max())
    for index, (a, b) in enumerate(zip(truth.astype(float), estimate.astype(float), strict=True)):
        ssim = metrics.structural_similarity(a, b, data_range=peak, use_sample_covariance=False)
        assert result["ssim"][index] == pytest.approx(ssim, abs=1e-4)
        psnr = metrics.peak_signal_noise_ratio(a, b, data_range=peak)
        assert result["psnr_db"][index] == pytest.approx(psnr, abs=1e-4)
        assert result["r2"][index] == pytest.approx(1 - np.mean((a - b) ** 2) / a.var(), abs=1e-4)


@pytest.fixture
def saved(tmp_path):
    trained = Trained(
        architecture="dl-m1",
        waveplate_deg=114,
        polarizer_deg=0,
        wavelengths_nm=[550],
        rows=[ROW.tolist()],
        unit="counts/s",
        simulated=True,
    )
    Model(trained, random_network([(4, 1, 1), (4, 7, 1)], False).arrays()).save(tmp_path / "m.npz")
    return tmp_path / "m.npz"


def test_a_model_refuses_other_bands_angles_and_units(saved):
    model = Model.load(saved)
    model.ensure_fits(550.2, 114.05, analyzer_rows(114.05, 0)[0], "counts/s")
    for nm, angle, unit, message in [
        (560, 114, "counts/s", "not for 560 nm"),
        (550, 115, "counts/s", "other angles"),
        (550, 114, "relative to white", "in the unit"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.ensure_fits(nm, angle, analyzer_rows(angle, 0)[0], unit)


def test_a_damaged_or_newer_model_is_an_error(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(3)
    with np.load(io.BytesIO(whole)) as entries:
        arrays = dict(entries)
    for length in rng.integers(len(whole), size=20):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="model"):
            Model.load(saved)
    newer = json.loads(str(arrays["stokesd_model"])) | {"version": 2}
    np.savez(saved, **arrays | {"stokesd_model": json.dumps(newer)})
    with pytest.raises(ValueError, match="newer stokesd"):
        Model.load(saved)
    for change in (
        {"kernel_1": np.ones((3, 7, 7, 4))},
        {"dilations": [1, 10**6]},
        {"bias_0": np.full(4, np.nan)},
    ):
        with pytest.raises(ValueError, match="do not make a network"):
            Network.from_arrays(arrays | change)
