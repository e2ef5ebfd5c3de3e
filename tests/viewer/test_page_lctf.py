"""The `lctf` rig in Chromium."""

import csv
import re

import numpy as np
import pytest

from stokesd.processing.polarimetry import analyzer_rows
from stokesd.protocol import open_recording
from stokesd.protocol.model import Model, Trained
from tests.oneshot.test_inference import random_network
from tests.viewer.screen import Screen
from tests.waiting import until


@pytest.fixture(scope="module")
def daemon(browser, demo):
    small = {"simulation.shape": "64,64", "acquisition.wavelengths_nm": "520:600:20"}
    with demo("lctf", {**small, "time_scale": 3}) as daemon:
        yield daemon


def test_a_sweep_completes_and_its_cube_can_be_explored(browser, daemon, screen, client):
    screen.expect_changing(3)
    screen.click("Abort")
    screen.expect_state("Stopped")
    screen.enter("wavelengths_nm", "900")
    screen.click("Estimate")
    screen.expect("#controls .error:visible").to_contain_text("900")
    screen.enter("wavelengths_nm", "520, 560, 600")
    screen.enter("average", "3")
    screen.page.fill("#sample", "leaf")
    screen.click("Start sweep", "Pause")
    screen.expect_state("Paused")
    screen.click("Resume")
    screen.expect("#sweep-state").to_have_text("Completed")
    recording = open_recording(client.status().sweep["recording"])
    assert recording.attributes["sample"] == "leaf"
    cube = recording["stokes"].to_xarray()
    assert sorted(cube.wavelength_nm.values) == [520, 560, 600]

    def check_bands(screen):
        screen.click("Stokes")
        screen.page.mouse.click(*screen.place(0, 0.45, 0.6))
        screen.expect("#timeline input").to_have_attribute("max", "2")
        for position, nm in enumerate([520, 560, 600]):
            screen.page.fill("#timeline input", str(position))
            screen.page.dispatch_event("#timeline input", "input")
            screen.expect("#timeline output").to_have_text(f"{nm} nm")
            value, (x, y) = screen.reading(3)
            stokes = cube.sel(wavelength_nm=nm).values[:, y, x]
            assert value == pytest.approx(stokes[3] / stokes[0], rel=1e-3)
        screen.expect("#plot-stokes_spectrum").to_contain_text(f"x {x}, y {y}")

    check_bands(screen)
    with Screen(browser, daemon.url) as latecomer:
        check_bands(latecomer)

    screen.click("Files")
    screen.page.locator("button.recording").first.click()
    screen.expect("#timeline output").to_have_text(re.compile("nm · 1 of 3"))
    screen.press("ArrowRight")
    screen.expect("#timeline output").to_have_text("560 nm · 2 of 3")
    values = np.load(screen.download("Values"))
    np.testing.assert_array_equal(values["stokes"], recording["stokes"][1])


def test_devices_move_a_setting_takes_effect_and_a_calibration_step_runs(screen, client):
    client.stop()
    screen.click("Devices")
    screen.enter("rotator.angle_deg", "33.5")
    screen.expect("#controls").to_contain_text("Angle33.5°")
    assert client.status().devices["rotator"].position["angle_deg"] == pytest.approx(33.5)
    screen.enter("filter.wavelength_nm", "2000")
    screen.expect("#controls .error:visible").to_contain_text("2000")

    screen.enter("camera.exposure_s", "0.5")
    screen.click("Open")
    until(lambda: client.status().devices["shutter"].position["beam"])
    screen.click("Sweep", "Preview")
    screen.expect("#plot-histogram").to_contain_text("Saturated")
    screen.expect("#badges").to_contain_text("Saturated")
    screen.page.mouse.click(*screen.place(3, 0.5, 0.5))
    screen.expect("#plot-region h3").to_contain_text("Camera")
    with screen.download("CSV").open() as file:
        row = list(csv.DictReader(file))[-1]
    # The other panels' band is not the camera's wavelength, which a preview does not report.
    assert (row["wavelength_nm"], row["run"]) == ("", client.status().run)
    screen.press("x")
    screen.expect_state("Stopped")

    screen.click("Settings")
    screen.enter("processing.zero_deg", "1.5")
    until(lambda: client.status().settings["processing"]["zero_deg"] == 1.5)
    screen.expect(".panel .tag:has-text('earlier settings')").not_to_have_count(0)

    screen.click("Calibrate")
    screen.page.click("#step-dark button")
    screen.expect("#step-dark").to_contain_text("Saved as")


def test_a_one_shot_sweep_is_marked_as_estimated(screen, client, tmp_path):
    client.stop()
    plan = {"wavelengths_nm": [560]}
    with client.subscribe("stokes") as frames:
        client.command("sweep", {"plan": plan})
        band = frames.receive()
    screen.expect_state("Stopped")
    screen.expect("#badges").to_have_text("Simulated")
    meta = band.meta
    rows = analyzer_rows(20 + meta["zero_deg"], meta["polarizer_deg"], meta["retardance_deg"])
    trained = Trained(
        architecture="dl-m1",
        waveplate_deg=20,
        polarizer_deg=meta["polarizer_deg"],
        wavelengths_nm=[560],
        rows=rows.tolist(),
        unit=band.header.unit,
        simulated=True,
    )
    Model(trained, random_network([(4, 1, 1)], False).arrays()).save(tmp_path / "model.npz")
    screen.click("Settings")
    screen.enter("processing.model", str(tmp_path / "model.npz"))
    until(lambda: "estimated_stokes" in client.status().subscribed)
    client.command("sweep", {"plan": plan})
    screen.expect("#badges").to_contain_text("Estimated")
    screen.expect(".panel > .tag >> nth=1").to_have_text("estimated")
    screen.expect_state("Stopped")
    screen.enter("processing.model", "")
    until(lambda: "stokes" in client.status().subscribed)
