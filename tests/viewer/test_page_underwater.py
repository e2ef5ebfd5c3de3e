"""The `underwater` rig in Chromium. Its daemon is in this process, so that its camera can fail."""

import threading
import tomllib
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.daemon.recording import folder
from stokesd.daemon.rigs import find_rig
from stokesd.protocol import Client, open_recording
from tests.viewer.screen import ViewerProcess
from tests.waiting import until

_NOTE_STATES = """() => {
    const output = document.querySelector("#vital-state output");
    window.states = [];
    const observer = new MutationObserver(() => states.push(output.textContent));
    observer.observe(output, { childList: true });
}"""


@pytest.fixture(scope="module")
def daemon(browser, tmp_path_factory):
    overrides = {
        "stream": "tcp://127.0.0.1:*",
        "control": "tcp://127.0.0.1:*",
        "simulation.height": 192,
        "simulation.width": 256,
        "simulation.frame_rate_hz": 8,
    }
    values = overlaid(tomllib.loads(find_rig("underwater").template()), overrides)
    with closing(Host(parse_config(values, tmp_path_factory.mktemp("underwater")))) as host:
        host.open()
        control = host.control.endpoint
        with ViewerProcess(control) as viewer:
            yield SimpleNamespace(
                url=viewer.url,
                client=lambda: Client(control=control, timeout_s=60),
                host=host,
            )
        assert viewer.errors == ""


def test_before_and_after_with_a_target_free_region_drawn_by_mouse(screen, client):
    def background():
        return client.status().settings["processing"]["background"]

    screen.expect("#vital-calibration output").to_have_text("not used")
    screen.page.click("#start")
    screen.expect_changing(0)
    screen.expect_changing(1)
    screen.click("True aspect", "Target-free")
    screen.drag(1, (0.9, 0.2), (0.1, 0.05))
    assert until(background) == pytest.approx([0.05, 0.2, 0.1, 0.9], abs=0.01)
    screen.expect("#meta").to_contain_text("Background region")
    screen.page.mouse.move(*screen.place(0, 0.5, 0.1))
    until(lambda: screen.reading(1)[1][1] < 12)
    assert screen.reading(1)[0] < 0.1 * screen.reading(0)[0]
    screen.click("Find")
    until(lambda: background() is None)
    screen.page.select_option('[name="processing.method"]', label="schechner")
    screen.expect("#meta").to_contain_text("Methodschechner")

    screen.page.click("#record")
    until(lambda: client.status().recording.get("frames", 0) >= 2)
    screen.page.click("#record")
    screen.expect("#recording-progress").to_contain_text("Saved")
    screen.click("Files")
    screen.expect("button.recording").to_have_count(1)
    reading = threading.Event()
    with patch.object(
        folder, "open_recording", lambda path: reading.wait() and open_recording(path)
    ):
        try:
            screen.page.click("button.recording")
            screen.expect(".panel .note").to_have_text(["Reading the recording"] * 2)
            screen.expect(".panel .reading").to_have_text([""] * 2)
        finally:
            reading.set()
    screen.expect("#timeline output").to_contain_text("1 of")
    screen.expect(".panel .note").to_have_text(["", ""])


def test_an_old_picture_is_never_called_live(screen, daemon, client):
    def states_during(action):
        """All that the header says from `action` until the silence is noticed."""
        screen.page.evaluate(_NOTE_STATES)
        action()
        screen.expect_state("Stale picture")
        return screen.page.evaluate("states")

    client.start()
    screen.expect_state("Live")
    screen.press("h")
    until(lambda: client.status().subscribed == [])
    screen.expect("#vital-display output").not_to_contain_text("fps")
    with patch.object(daemon.host.publisher, "publish"):
        assert "Live" not in states_during(lambda: screen.press("h"))
    screen.expect_state("Live")

    client.stop()
    screen.expect_state("Stopped")
    with patch.object(daemon.host.publisher, "publish"):
        assert "Live" not in states_during(client.start)
        screen.expect(".panel > .tag").to_have_text(["earlier run"] * 2)
    screen.expect_state("Live")
    screen.expect(".panel > .tag").to_have_text([""] * 2)


def test_a_silent_stream_and_a_lost_camera_are_unmistakable(screen, daemon, client):
    faults = daemon.host.devices.table.faults
    client.start()
    screen.expect_changing(0)
    with patch.object(daemon.host.publisher, "publish"):
        screen.expect("#sign").to_contain_text("Stale picture")
        screen.expect(".panel canvas >> nth=0").to_have_css("filter", "grayscale(1)")
    screen.expect_state("Live")
    faults.inject("camera", "disconnect", count=None)
    screen.expect("#sign").to_contain_text("Run failed")
    screen.expect("#vital-devices").to_contain_text("camera failed")
    screen.click("Log")
    screen.expect("#log .bad >> nth=0").to_contain_text("camera")
    faults.clear()
    screen.expect("#vital-devices").to_contain_text("1 healthy")
