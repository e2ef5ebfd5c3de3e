"""`stokesd view --keys`: the viewer as a client of a daemon that demands keys."""

import shutil
import subprocess
import sys

import pytest

from stokesd.daemon.launch import DaemonProcess
from tests.viewer.screen import Screen, ViewerProcess
from tests.waiting import until

SMALL = ["--set=simulation.a_lines=32", "--set=simulation.samples=512", "--line-rate=200"]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    clients = "--client=operator", "--client=former", "--view-only=wall"
    command = [sys.executable, "-m", "stokesd.daemon", "keys", folder, *clients]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return folder


@pytest.fixture(scope="module")
def daemon(browser, keys, tmp_path_factory):
    options = "--no-viewer", f"--set=keys={keys}", "--set=simulation.sample=mirror", *SMALL
    with DaemonProcess("demo", "oct", *options, cwd=tmp_path_factory.mktemp("oct")) as daemon:
        yield daemon


@pytest.fixture
def client(daemon, keys):
    with daemon.client(keys=keys / "clients/operator") as client:
        client.start()
        yield client


def test_an_operator_watches_and_controls(browser, daemon, keys, client):
    with (
        ViewerProcess(daemon.control, f"--keys={keys}/clients/operator") as viewer,
        Screen(browser, viewer.url) as screen,
    ):
        screen.expect_changing(0)
        screen.enter("processing.window", "5")
        until(lambda: client.status().settings["processing"]["window"] == 5)
        screen.press("x")
        screen.expect_state("Stopped")
        screen.click("Log")
        screen.expect("#log").to_contain_text("Run stopped")
    assert viewer.errors == ""


def test_a_view_only_key_sees_frames_and_recordings_and_changes_nothing(
    browser, daemon, keys, client
):
    client.command("record", {"frames": 1})
    until(lambda: client.status().recording["state"] == "idle")
    before = client.status()
    window = before.settings["processing"]["window"]
    with (
        ViewerProcess(daemon.control, f"--keys={keys}/clients/wall") as viewer,
        Screen(browser, viewer.url) as screen,
    ):
        screen.expect_changing(0)
        screen.press("x")
        screen.expect("#toast").to_contain_text("view-only")
        screen.expect("#badges").to_contain_text("View only")
        screen.expect('[name="processing.window"]').to_have_value(str(window))
        for control in "#stop", "#record", '[name="processing.window"]':
            screen.expect(control).to_be_disabled()
        screen.click("Files")
        screen.page.click("button.recording")
        screen.expect("#timeline output").to_have_text("1 of 1")
        screen.pixels(1)
    after = client.status()
    assert (after.state, after.revision, viewer.errors) == ("running", before.revision, "")


def test_a_key_that_is_not_let_in_sees_nothing_until_it_is(browser, daemon, keys, tmp_path):
    shutil.move(keys / "control/former.key", tmp_path)
    with ViewerProcess(daemon.control, f"--keys={keys}/clients/former") as viewer:
        page = browser.new_page()
        page.goto(viewer.url)
        page.wait_for_selector("#sign:has-text('keys')")
        assert page.locator(".panel").count() == 0
        shutil.move(tmp_path / "former.key", keys / "control")
        page.wait_for_selector(".panel")
        page.close()
    assert viewer.errors == ""
