"""The `oct` rig in Chromium, and all that the page does for any rig."""

import csv
import json
import re

import numpy as np
import pytest
from PIL import Image

from stokesd.daemon.launch import DaemonProcess
from stokesd.protocol import open_recording
from tests.viewer.plain_browser import plain_browser
from tests.viewer.screen import Screen, ViewerProcess
from tests.waiting import until

SMALL = {
    "simulation.a_lines": 64,
    "simulation.samples": 512,
    "simulation.spacing_um": 6.4,
    "simulation.line_rate_hz": 500,
    "simulation.sample": "mirror",
    "acquisition.scan.lines": 6,
}


@pytest.fixture(scope="module")
def daemon(browser, demo):
    with demo("oct", SMALL) as daemon:
        yield daemon


@pytest.fixture(autouse=True)
def running(client):
    client.start()


def test_pixels_change_and_a_setting_takes_effect(screen, client):
    screen.expect_state("Live")
    screen.expect("#badges").to_contain_text("Simulated")
    screen.expect_changing(0)
    screen.expect_changing(1)
    screen.enter("processing.window", "4")
    screen.expect("#settings-error").to_contain_text("window must be odd")
    screen.enter("processing.window", "5")
    screen.expect("#settings-error").to_have_count(0)
    assert client.status().settings["processing"]["window"] == 5
    screen.expect("#meta").to_contain_text(f"Revision{client.status().revision}")
    client.set({"window": 9})
    screen.expect('[name="processing.window"]').to_have_value("9")


def test_alignment_figures_follow_a_mirror_and_the_raster_fills(screen, client):
    for depth_um in 200, 300:
        client.set({"simulation.sample": {"kind": "mirror", "depth_um": depth_um}})
        near = re.compile(rf"peak0\.({depth_um - 1}|{depth_um}|{depth_um + 1}) mmwidth.*SNR")
        screen.expect("#plot-a_line .figures").to_have_text(near)
    screen.expect("#plot-spectrum .figures").to_contain_text("range used")
    screen.click("Volume")
    screen.expect(".panel .setting >> nth=1").to_have_text("z 0 to 255")
    screen.page.mouse.click(*screen.place(1, 0.5, 0.5))
    screen.expect("#plot-region").to_contain_text(re.compile("En face.*masked0%"))


def test_the_cursor_and_a_region_read_true_values_in_linked_panels(screen, tmp_path):
    screen.pixels(1)
    screen.click("Hold", "True aspect", "Region")
    screen.expect_state("Held")
    screen.drag(0, (0.25, 0.5), (0.75, 1.2))
    screen.expect("#plot-region h3").to_have_text("Intensity, region")
    values = np.load(screen.download("Values"))
    assert json.loads(str(values["headers"]))["intensity"]["unit"] == "dB"
    with screen.download("CSV").open() as file:
        row = list(csv.DictReader(file))[-1]
    assert float(row["mean"]) == pytest.approx(np.nanmean(values["intensity"][16:48, 128:]), 1e-3)

    before = screen.pixels(1)
    screen.page.mouse.move(*screen.place(0, 0.3, 0.7))
    until(lambda: screen.reading(1)[1][:1] == (19,))
    for panel, name in enumerate(["intensity", "ballistic"]):
        value, pixel = screen.reading(panel)
        assert value == pytest.approx(values[name][pixel], rel=1e-3)

    screen.page.mouse.wheel(0, -400 * np.log(4))
    until(lambda: screen.pixels(1) != before)
    screen.page.mouse.move(*screen.place(1, 0.8, 0.7))
    until(lambda: screen.reading(0)[1][:1] == (27,))  # Half a panel on is an eighth of the image.
    with Image.open(screen.download("Snapshot")) as snapshot:
        assert snapshot.width > 1000
        assert len(snapshot.getcolors(10**6)) > 100


def test_manual_contrast_is_kept(screen):
    screen.pixels(0)
    screen.press("h")
    screen.page.locator(".panel .head button").first.click()
    before = screen.pixels(0)
    screen.enter("low", "-50")
    until(lambda: screen.pixels(0) != before)
    screen.page.reload()
    screen.expect(".panel .head button").to_have_text(["fixed", "auto"])


def test_keys_record_a_run_that_can_be_stepped_through(screen, client):
    name = '<img src=x> "cornea"'
    screen.expect_state("Live")
    screen.press("x")
    screen.expect_state("Stopped")
    screen.page.fill("#sample", name)
    screen.page.keyboard.type(" rs\n")
    screen.press("r")
    screen.expect("#recording-progress").to_contain_text("Armed")
    screen.press("s")
    until(lambda: client.status().recording["frames"] >= 3)
    screen.expect("#space-left").to_contain_text("left")
    screen.press("r")
    screen.expect("#recording-progress").to_contain_text("Saved")
    recording = open_recording(client.status().recording["path"])
    assert (recording.outcome, recording.attributes["sample"]) == ("completed", f"{name} rs")

    screen.click("Files")
    screen.expect("button.recording b").to_have_text(f"{name} rs")
    screen.page.click("button.recording")
    screen.expect("#timeline output").to_have_text(f"1 of {len(recording['raw'])}")
    screen.expect("#sign").to_contain_text("not live")
    until(lambda: client.status().subscribed == [])
    first = screen.pixels(1)
    screen.press("ArrowRight")
    screen.expect("#timeline output").to_contain_text("2 of")
    assert screen.pixels(1) != first
    assert np.array_equal(np.load(screen.download("Values"))["raw"], recording["raw"][1])
    screen.click("Play")
    screen.expect("#timeline output").to_contain_text(f"{len(recording['raw'])} of")
    screen.click("Back to live")
    screen.expect_changing(0)


def test_hidden_plots_and_hidden_tabs_subscribe_to_nothing(screen, daemon, client):
    until(lambda: client.status().subscribed == ["ballistic", "intensity", "raw"])
    screen.click("Plots")
    until(lambda: client.status().subscribed == ["ballistic", "intensity"])
    screen.click("Hold")
    until(lambda: client.status().subscribed == [])
    with plain_browser() as browser:
        browser.open(daemon.url, 1100, 600)
        until(lambda: client.status().subscribed)
        with browser.another_tab_in_front():
            until(lambda: client.status().subscribed == [])
        until(lambda: client.status().subscribed)


def test_the_page_recovers_after_a_restart_of_the_daemon_or_of_the_viewer(browser, tmp_path):
    def start(**endpoint):
        options = [f"--set={key}={value}" for key, value in SMALL.items()]
        return DaemonProcess("demo", "oct", "--no-viewer", *options, cwd=tmp_path, **endpoint)

    with (
        start() as first,
        ViewerProcess(first.control) as viewer,
        Screen(browser, viewer.url) as screen,
    ):
        screen.expect_changing(0)
        first.process.kill()
        screen.expect("#sign").to_contain_text("No daemon")
        screen.expect("#start").to_be_disabled()
        with start(control=first.control):
            screen.expect_state("Live")
            screen.expect_changing(0)
            assert viewer.close() == ""
            screen.expect("#sign").to_contain_text("Viewer stopped")
            with ViewerProcess(first.control, f"--port={viewer.port}"):
                screen.expect_state("Live")
                screen.expect_changing(0)
