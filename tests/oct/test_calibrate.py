import re

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from stokesd.daemon.calibration.session import Session
from stokesd.daemon.calibration.steps import StepRequest
from stokesd.daemon.cli.calibrate import calibrate
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.rigs.psoct.targets import target
from stokesd.protocol import Calibration, CommandError
from stokesd.sim.psoct import Mirror, Scatterer, Waveplate
from tests.oct.chain import small
from tests.oct.oracle import peak_width


@pytest.fixture(scope="module")
def chain():
    return small(input_states="depth-encoded")


def frame_for(chain, step, lines=None, **options):
    request = StepRequest(step=step, **options)
    lines = lines or {"background": 128, "scatterer": 96}.get(step, 16)
    return chain.bench.with_sample(**target(request, chain.bench.settings), a_lines=lines).frame()


def session_of(chain, calibrated=True):
    base = chain.calibration if calibrated else None
    return Session("psoct", chain.bench.format, "depth-encoded", base)


def run(*arguments, answers=None):
    app = typer.Typer()
    app.command()(calibrate)
    return (
        CliRunner().invoke(app, list(map(str, arguments)), answers, catch_exceptions=False).output
    )


@pytest.mark.parametrize(
    ("step", "sample", "changes", "message"),
    [
        ("background", "nothing", {"gain": 100.0}, "saturated"),
        ("background", "eye", {}, "a sample is in the beam"),
        ("mirror_a", Mirror(snr_db=85), {}, "saturated"),
        ("mirror_a", "nothing", {}, "shows no mirror"),
        ("mirror_a", "scatterer", {}, "shows a sample|no mirror"),
        ("mirror_a", "eye", {}, "shows a sample|no mirror"),
        ("mirror_b", "mirror", {}, "do the step mirror_a first"),
        ("scatterer", "eye", {}, "scatterer: "),
        ("sharpness", "nothing", {}, "focus"),
        ("waveplate", "scatterer", {}, "no waveplate shows"),
        ("waveplate", Waveplate(retardation_rad=np.pi), {}, "fixes no axis"),
        ("waveplate", "glass", {}, "fixes no axis"),
    ],
)
def test_unsuitable_data_is_refused_and_changes_nothing(chain, step, sample, changes, message):
    session = session_of(chain)
    before = session.calibration
    with pytest.raises(ValueError, match=message):
        session.take(StepRequest(step=step), chain.bench.with_sample(sample, **changes).frame())
    assert session.calibration is before


def test_saturation_is_seen_where_a_file_does_not_give_the_converters_range(chain):
    clipped = np.clip(frame_for(chain, "mirror_a").astype(np.float32), 30000, 34000)
    with pytest.raises(ValueError, match="saturated"):
        session_of(chain).take(StepRequest(step="mirror_a"), clipped)


def test_a_waveplate_that_was_not_turned_is_refused(chain):
    session, frame = session_of(chain), frame_for(chain, "waveplate")
    for _ in range(3):
        session.take(StepRequest(step="waveplate"), frame)
    with pytest.raises(ValueError, match="strays"):
        session.take(StepRequest(step="waveplate"), frame)
    assert session.next_angle_deg == 0


@pytest.mark.parametrize("opposite_sides", [False, True])
def test_new_mirrors_discard_what_rested_on_the_old_ones(chain, opposite_sides):
    session = session_of(chain)
    for step in "mirror_a", "mirror_b":
        request = StepRequest(step=step, opposite_sides=opposite_sides)
        report = session.take(request, frame_for(chain, step, opposite_sides=opposite_sides))
    assert sorted(report["discarded"]) == ["noise", "scatterer", "waveplate"]
    assert "entropy" in chain.setup(session.calibration).processor.refused
    error = session.calibration.arrays["resampling"] - chain.bench.instrument.resampling
    assert np.abs(error[100:-100]).max() < 0.1


def test_mirrors_on_an_undeclared_side_are_caught_by_the_scatterer(chain):
    session = session_of(chain)
    for step in "background", "mirror_a", "mirror_b":
        session.take(StepRequest(step=step), frame_for(chain, step, opposite_sides=True))
    frame = chain.bench.with_sample(Scatterer(top_px=40), fibres="balanced").frame()
    with pytest.raises(ValueError, match=r"blurred.*--opposite-sides"):
        session.take(StepRequest(step="scatterer"), frame)


def test_a_new_background_keeps_the_rest(chain):
    session = session_of(chain)
    report = session.take(StepRequest(step="background"), frame_for(chain, "background"))
    assert report["jitter_samples"] == pytest.approx(0.3, rel=0.2)
    assert session.calibration.arrays.keys() == chain.calibration.arrays.keys()
    assert (
        chain.interior("scatterer", "entropy", calibration=session.calibration)[:, 20:].mean()
        < 0.01
    )


def test_sharpness_finds_dispersion_that_a_sample_adds(chain):
    session = session_of(chain)
    frame = chain.bench.with_sample("glass", dispersion_rad=20.0, a_lines=16).frame()
    report = session.take(StepRequest(step="sharpness"), frame)
    assert report["added_rad"][0] == pytest.approx(-8, abs=0.5)


def test_from_files(chain, tmp_path):
    arguments = ["--output", tmp_path / "new.npz"]
    for step in "background", "mirror_a", "mirror_b", "scatterer":
        np.save(tmp_path / f"{step}.npy", frame_for(chain, step))
        arguments += [f"--{step.replace('_', '-')}", tmp_path / f"{step}.npy"]
    for angle in 10, 50, 80, 125:
        np.save(tmp_path / f"{angle}.npy", frame_for(chain, "waveplate", angle_deg=angle))
        arguments += ["--waveplate", f"{angle}={tmp_path / f'{angle}.npy'}"]
    assert "delay_px" in run(*arguments)
    saved = Calibration.load(tmp_path / "new.npz")
    assert saved.arrays["delay"] == pytest.approx(chain.bench.instrument.delay_px, abs=0.05)
    assert saved.report["waveplate"]["error_deg"] < 1
    assert not chain.setup(saved, pixel_um=9, wavelength_nm=1300).processor.refused
    assert (tmp_path / "new.npz.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="never replaced"):
        run(*arguments)
    with pytest.raises(ValueError, match="two channels or two frames"):
        run(*arguments[2:8], "--output", tmp_path / "short.npz")
    with pytest.raises(ValueError, match="four angles"):
        run(*arguments[2:-2], "--output", tmp_path / "short.npz")
    with pytest.raises(ValueError, match="needs --mirror-b"):
        run(*arguments[2:6], "--output", tmp_path / "short.npz")


def test_a_background_from_a_file_keeps_its_exposure(chain, tmp_path):
    np.save(tmp_path / "dark.npy", frame_for(chain, "background"))
    layout = "--input-states", "depth-encoded", "-l", "meta.exposure_s=0.004"
    saved = tmp_path / "saved.npz"
    run("--background", tmp_path / "dark.npy", *layout, "-o", saved)
    assert Calibration.load(saved).report["background"]["exposure_s"] == 0.004


def test_real_mirrors_from_files(real_data, tmp_path):
    folder = real_data / "oct-spectra/mirrors"
    run(
        *("--background", folder / "dark_ref.npy", "--output", tmp_path / "real.npz"),
        *("--mirror-a", folder / "mirror1.npy", "--mirror-b", folder / "mirror2.npy"),
        "--opposite-sides",
    )
    saved = Calibration.load(tmp_path / "real.npz")
    assert (saved.rig, saved.arrays["background"].shape) == ("oct", (1024,))
    fringe = np.load(folder / "mirror2.npy") - saved.arrays["background"]
    assert peak_width(fringe, saved.arrays["resampling"], saved.arrays["dispersion"]) < 2.3


def test_guided_on_a_live_rig(chain, tmp_path):
    settings = ["calibration.automatic=false", "simulation.samples=1024", "simulation.a_lines=128"]
    options = [word for setting in settings for word in ("--set", setting)]
    with (
        DaemonProcess(
            "demo", "--no-viewer", "--line-rate", "2000", *options, cwd=tmp_path
        ) as daemon,
        daemon.client() as client,
    ):
        daemon.wait_for_output("run_start")
        control = "--control", daemon.control
        with pytest.raises(CommandError, match="a sample is in the beam"):
            client.command("calibrate", {"step": "background", "place_target": False})
        with pytest.raises(ValueError, match="did you mean 'background'"):
            run("backgrond", *control)
        assert "skipped" in run(*control, answers="\n\n\nn\n\nn\n")
        with client.subscribe("entropy") as frames:
            assert np.nanquantile(next(iter(frames)).data, 0.1) < 0.02  # the cornea
        client.stop()
        client.command("record")
        with pytest.raises(CommandError, match="the next run is to be recorded"):
            client.calibrate("background")
        client.command("record_stop")
        own = run("waveplate", "--yes", "--option", "angle_deg=0", *control)
        other = run("waveplate", "--yes", "--option", "angle_deg=30", *control)
        printed = run("waveplate", "--yes", *control)
        status = client.command("status")
    asked = [re.findall(r"axis at (\S+) degrees", text) for text in (own, other, printed)]
    assert asked == [["0"], ["30"], ["22.5", "45"]]
    assert status["calibration"]["report"]["waveplate"]["angles_deg"] == [0, 30, 22.5, 45]
    assert status["state"] == "idle"
    assert status["calibration"]["report"]["waveplate"]["error_deg"] < 1
    saved = Calibration.load(max(tmp_path.rglob("calibration-psoct-*.npz")))
    assert saved.arrays["delay"] == pytest.approx(chain.bench.instrument.delay_px, abs=0.05)
    assert "axis_plane" in saved.arrays
