from contextlib import contextmanager

import pytest

from stokesd.daemon.launch import DaemonProcess
from tests.viewer.screen import Screen, chromium, find_chromium


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, which must not outlast the module."""
    pytest.importorskip("playwright.sync_api")
    if not find_chromium():
        pytest.skip("no chromium on PATH; on Debian, `apt-get install chromium`")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Starts `stokesd demo RIG` with its viewer, and overrides by dotted key."""

    @contextmanager
    def demo(rig, overrides):
        options = [f"--set={key}={value}" for key, value in overrides.items()]
        folder = tmp_path_factory.mktemp(rig)
        with DaemonProcess("demo", rig, "--viewer-port=0", *options, cwd=folder) as daemon:
            daemon.url = daemon.wait_for_output(r"viewer at (\S+)")[1]
            daemon.folder = folder
            yield daemon
        assert "Traceback" not in daemon.output

    return demo


@pytest.fixture
def client(daemon):
    with daemon.client() as client:
        yield client


@pytest.fixture(scope="module")
def shared_screen(browser, daemon):
    with Screen(browser, daemon.url) as screen:
        screen.used = False
        yield screen


@pytest.fixture
def screen(shared_screen):
    if shared_screen.used:
        shared_screen.reset()
    shared_screen.used = True
    yield shared_screen
    problems, shared_screen.problems = shared_screen.problems, []
    assert not problems
