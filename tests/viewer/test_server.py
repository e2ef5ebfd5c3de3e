"""The viewer's server, as a browser or another site's script would meet it."""

import http.client
import json
import random
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import stokesd.daemon.viewer
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.viewer.server import MAX_TABS
from tests.viewer.screen import ViewerProcess, decode
from tests.waiting import until

SMALL = ["--set=simulation.a_lines=32", "--set=simulation.samples=512", "--line-rate=400"]
PULL = {"type": "pull"}
VIEW = {"type": "view", "visible": True, "panels": [{"layer": "intensity"}]}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    options = "--no-viewer", "--set=simulation.sample=mirror", *SMALL
    with DaemonProcess("demo", "oct", *options, cwd=tmp_path_factory.mktemp("oct")) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def viewer(daemon):
    with ViewerProcess(daemon.control) as viewer:
        yield viewer
    assert (viewer.process.returncode, viewer.errors) == (0, "")


def get(viewer, path="/", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


@contextmanager
def tab(viewer, origin="", host="127.0.0.1"):
    """`host` is only named in the request; the connection is to the viewer."""
    with (
        socket.create_connection(("127.0.0.1", viewer.port)) as plug,
        connect(
            f"ws://{host}:{viewer.port}/socket",
            sock=plug,
            origin=viewer.url if origin == "" else origin,
            open_timeout=60,
        ) as page,
    ):
        yield page


def ask(page, kind, *messages):
    for message in messages:
        page.send(json.dumps(message))
    while (answer := decode(page.recv(60)))[0]["type"] != kind:
        pass
    return answer


def first_pixels(page, view=VIEW):
    page.send(json.dumps(view))
    return until(lambda: ask(page, "picture", PULL)[1])


def test_the_page_may_load_nothing_from_elsewhere_and_may_not_be_framed(viewer):
    status, headers, _ = get(viewer)
    assert status == 200
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert get(viewer, "/main.js")[1]["content-type"].startswith("text/javascript")
    assert get(viewer, "/../server.py")[0] == 404
    for path in (Path(stokesd.daemon.viewer.__file__).parent / "static").glob("*.[cjh]*"):
        assert not re.search(r"https?://|innerHTML|insertAdjacentHTML", path.read_text("utf-8"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_requests_must_name_loopback_and_come_from_our_page(viewer, headers, status):
    assert get(viewer, "/catalogue.json", **headers)[0] == status


@pytest.mark.parametrize(
    ("origin", "host"),
    [
        (None, "127.0.0.1"),
        ("null", "127.0.0.1"),
        ("http://other.example", "127.0.0.1"),
        ("http://127.0.0.1:1", "127.0.0.1"),
        ("http://rebound.example:{port}", "rebound.example"),
    ],
)
def test_other_sites_get_no_websocket(viewer, origin, host):
    origin = origin and origin.format(port=viewer.port)
    with pytest.raises(InvalidStatus, match="403"), tab(viewer, origin, host):
        pass


def test_pictures_come_only_when_pulled_and_uncompressed(viewer):
    with tab(viewer) as page:
        assert "sec-websocket-extensions" not in page.response.headers
        assert len(first_pixels(page)) == 32 * 256
        assert [decode(page.recv(60))[0]["type"] for _ in range(2)] == ["status"] * 2


def test_plots_that_a_picture_leaves_out_follow_though_nothing_changes(viewer):
    view = {**VIEW, "plots": ["a_line"]}
    with tab(viewer) as page:
        first_pixels(page, view)
        for across in 0.1, 0.2, 0.3:
            picture, _ = ask(page, "picture", {**view, "hold": True, "point": [across, 0]}, PULL)
        while picture["plots"] is None:
            picture, _ = ask(page, "picture", PULL)
        profile = picture["plots"]["a_line"]["series"]["intensity"]
        assert profile[0] == picture["panels"][0]["reading"]["value"]


def test_the_daemon_computes_only_what_a_visible_tab_shows(viewer, client):
    def expect(*products):
        until(lambda: client.status().subscribed == sorted(products))

    with tab(viewer) as page:
        first_pixels(page)
        expect("intensity")
        page.send(json.dumps({**VIEW, "panels": [{"layer": "ballistic"}], "plots": ["spectrum"]}))
        expect("ballistic", "raw")
        page.send(json.dumps({**VIEW, "visible": False}))
        expect()
        first_pixels(page)
    expect()


@pytest.mark.parametrize(
    "message",
    [
        '{"type": "command", "id": 1, "name": "shutdown"}',
        '{"type": "view", "cursor": [2, 0]}',
        '{"type": "view", "panels": [{"layer": "raw", "limits": [1, 1]}]}',
        "[" * 50_000,
        "x" * 100_000,
        b"\0",
    ],
    ids=["shutdown", "outside", "no span", "deep", "long", "binary"],
)
def test_a_bad_message_ends_only_its_own_tab(viewer, client, message):
    with tab(viewer) as page:
        page.send(message)
        with pytest.raises(ConnectionClosed) as closed:
            page.recv(60)
    assert closed.value.rcvd is None or closed.value.rcvd.code in (1008, 1009)
    assert client.status().state == "running"


def test_odd_but_valid_views_always_get_a_picture(viewer):
    choose = random.Random(0).choice
    layers = ["intensity", "en_face", "raw", "rank", "field", "attenuation", "<b>", "", "events"]
    limits = [None, [-1e308, 1e308], [0, 1e-320], [1e300, 1e301]]
    with tab(viewer) as page:
        first_pixels(page)
        for layout in range(30):
            panel = {
                "layer": choose(layers),
                "limits": choose(limits),
                "size": [choose([1, 9])] * 2,
            }
            view = {
                **VIEW,
                "layout": layout,
                "panels": [panel, {"layer": "intensity"}],
                "plots": [choose(["spectrum", "a_line", "histogram", "stokes_spectrum", "?"])],
                "selected": choose([0, 1, 7]),
                "point": [choose([0, 1]), choose([0, 1])],
                "region": [choose([0, 0.5, 1]) for _ in range(4)],
                "region_space": "z,x",
                "wavelength_nm": choose([None, -1]),
            }
            assert len(ask(page, "picture", view, PULL)[0]["panels"]) == 2


def test_a_recording_is_shown_with_the_range_of_its_converter(viewer, client):
    client.command("record", {"frames": 1})
    done = until(lambda: (now := client.status().recording)["state"] == "idle" and now)
    position = {"id": done["id"], "rig": "oct", "product": "raw", "index": 0}
    with tab(viewer) as page:
        view = {**VIEW, "recording": position, "plots": ["spectrum"]}
        picture, _ = ask(page, "picture", view, PULL)
    assert picture["plots"]["spectrum"]["y_marks"] == client.status().frame["clip"]


def test_recordings_open_only_from_the_data_folder(viewer, client, tmp_path):
    client.command("record", {"frames": 1})
    done = until(lambda: (now := client.status().recording)["state"] == "idle" and now)
    Path(done["path"]).rename(tmp_path / "moved.zarr")
    with tab(viewer) as page:
        for name in str(tmp_path / "moved.zarr"), f"../../{tmp_path.name}/moved":
            position = {"id": name, "rig": "oct", "product": "raw", "index": 0}
            picture, pixels = ask(page, "picture", {**VIEW, "recording": position}, PULL)
            assert "inside the data folder" in picture["panels"][0]["note"]
            assert not pixels


def test_one_tab_too_many_is_told_so(viewer):
    with ExitStack() as stack:
        pages = [stack.enter_context(tab(viewer)) for _ in range(MAX_TABS + 1)]
        with pytest.raises(ConnectionClosed, match="tabs are open"):
            pages[-1].recv(60)


@pytest.mark.parametrize(
    ("option", "words"), [("--port={port}", "cannot listen on port"), ("--control=x", "connect to")]
)
def test_a_port_in_use_or_a_bad_endpoint_is_one_clear_line(viewer, daemon, option, words):
    options = f"--control={daemon.control}", "--port=0", option.format(port=viewer.port)
    command = [sys.executable, "-m", "stokesd.daemon", "view", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert words in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_with_a_tab_open_ends_quietly(daemon):
    with ViewerProcess(daemon.control) as viewer, tab(viewer) as page:
        first_pixels(page)
        viewer.process.send_signal(signal.SIGINT)
        assert viewer.process.wait(60) == 0
    assert viewer.errors == ""
