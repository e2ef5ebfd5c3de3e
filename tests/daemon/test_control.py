import random
import socket
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import msgpack
import pytest
import zmq

from stokesd.daemon import control
from stokesd.daemon.control import ControlServer
from stokesd.daemon.dispatch import MAX_PENDING
from stokesd.daemon.metrics import metrics_server
from stokesd.daemon.network import Network
from stokesd.daemon.ports import Command
from stokesd.protocol import Client
from stokesd.protocol.commands import MAX_COMMAND_BYTES, NoArgs
from tests.waiting import until


@pytest.fixture(params=[zmq.REQ, zmq.DEALER], ids=["req", "dealer"])
def ask(request, host):
    with zmq.Context.instance().socket(request.param) as peer:
        peer.linger, peer.rcvtimeo = 0, 60_000
        peer.connect(host.control.endpoint)

        def ask(message, before=()):
            body = message if isinstance(message, bytes) else msgpack.packb(message)
            peer.send_multipart([*before, body])
            return msgpack.unpackb(peer.recv())

        yield ask


MALFORMED = [
    (b"", "malformed"),
    (b'{"cmd": "status"}', "malformed"),
    (b"\xc1", "malformed"),
    (b"\xdd\xff\xff\xff\xff", "malformed"),
    (b"\x81\xa3cmd" + b"\x91" * 100_000, "malformed"),
    (b"\x82\xa3cmd\xa3set\xa4args\x81\xa1a" + b"\x91" * 40 + b"\x01", "malformed"),
    (b"\x81\x91\x01\x01", "malformed"),
    ({"cmd": "status", "args": {"a": "x" * MAX_COMMAND_BYTES}}, "malformed"),
    (["status"], "malformed"),
    ({"args": {}}, "malformed"),
    ({"cmd": 3}, "malformed"),
    ({"cmd": "status", "args": [1]}, "malformed"),
    ({"cmd": "stats"}, "unknown_command"),
    ({"cmd": "start", "args": {"frames": -1}}, "invalid"),
    ({"cmd": "start", "args": {"frame": 1}}, "invalid"),
    ({"cmd": "set", "args": {"processing" + ".a" * 5000: 1}}, "invalid"),
]


def test_a_malformed_command_gets_an_error_and_the_daemon_carries_on(ask):
    for message, code in MALFORMED:
        error = ask(message)["error"]
        assert error["code"] == code, error
        assert 10 < len(error["message"]) < 1000
    reply = ask({"cmd": "status"})
    assert reply["ok"]
    assert reply["result"]["counters"].keys() >= {"acquired", "processed", "dropped"}


@pytest.mark.parametrize("before", [[b"x"] * 5000, [bytes(256)]], ids=["many", "large"])
def test_a_request_with_more_than_an_envelope_is_not_carried_out(ask, before):
    assert "a request is one part" in ask({"cmd": "start"}, before)["error"]["message"]
    assert ask({"cmd": "status"})["result"]["run"] is None


def test_an_error_does_not_repeat_a_long_request(ask):
    reply = ask({"cmd": "subscribed", "args": {"token": "", "products": ["x" * 10**6]}})
    assert len(reply["error"]["message"]) <= 4000


@pytest.fixture
def server():
    """A control socket with a command that waits, and one with a large answer."""
    gate, answered = threading.Event(), []

    def large(_):
        answered.append(1)
        return {"payload": bytes(2**20)}

    with ExitStack() as opened:
        opened.callback((network := Network(None)).close)
        opened.callback((listening := ControlServer(network, "tcp://127.0.0.1:*")).close)
        opened.callback(listening.drain)
        opened.callback(gate.set)
        listening.start(
            {
                "wait": Command(NoArgs, lambda _: {"opened": gate.wait(60)}, read_only=True),
                "large": Command(NoArgs, large, read_only=True),
                "stop": Command(NoArgs, lambda _: {"answered": len(answered)}),
            }
        )

        def dealer():
            peer = opened.enter_context(zmq.Context.instance().socket(zmq.DEALER))
            peer.linger, peer.rcvtimeo, peer.rcvhwm, peer.rcvbuf = 0, 60_000, 1, 2**16
            peer.connect(listening.endpoint)
            return peer

        yield SimpleNamespace(dealer=dealer, gate=gate, answered=answered)


def send(peer, name, count=1):
    for _ in range(count):
        peer.send(msgpack.packb({"cmd": name}))


def answers(peer, count):
    replies = [msgpack.unpackb(peer.recv()) for _ in range(count)]
    return ["ok" if reply["ok"] else reply["error"]["code"] for reply in replies]


def test_a_whole_envelope_comes_back(server):
    peer, envelope = server.dealer(), [b"%d" % n for n in range(6)] + [b""]
    peer.send_multipart([*envelope, msgpack.packb({"cmd": "stop"})])
    assert peer.recv_multipart()[:-1] == envelope


def test_a_bug_in_taking_one_request_does_not_end_control(server, monkeypatch, caplog):
    peer = server.dealer()
    with monkeypatch.context() as bug:
        bug.setattr(Network, "sender", lambda *_: 1 / 0)
        send(peer, "stop")
        until(lambda: "ZeroDivisionError" in caplog.text)
    send(peer, "stop")
    assert answers(peer, 1) == ["ok"]


def test_one_client_cannot_take_every_worker(server):
    greedy, other = server.dealer(), server.dealer()
    send(greedy, "wait", MAX_PENDING + 50)
    assert answers(greedy, 50) == ["busy"] * 50
    send(other, "wait")
    send(other, "stop")
    assert answers(other, 1) == ["ok"]
    server.gate.set()
    assert answers(other, 1) == ["ok"]
    assert answers(greedy, MAX_PENDING) == ["ok"] * MAX_PENDING


def test_answers_that_are_never_read_do_not_pile_up(server, monkeypatch):
    monkeypatch.setattr(control, "MAX_UNREAD_BYTES", 2**22)
    deaf, other = server.dealer(), server.dealer()
    for _ in range(100):
        send(deaf, "large")
        send(other, "large")
        assert answers(other, 1) == ["ok"]
    codes = answers(deaf, 100)
    assert set(codes) == {"ok", "busy"}
    assert codes.count("ok") < 50  # The system's own buffers hold a few.

    def served():
        send(deaf, "large")
        return answers(deaf, 1) == ["ok"]

    until(served)


def test_a_flood_is_paced_and_others_are_served_in_between(server, monkeypatch):
    monkeypatch.setattr(control, "RATE_HZ", 20)
    flood, other, began = server.dealer(), server.dealer(), time.monotonic()
    send(flood, "large", 900)
    until(lambda: server.answered)
    for _ in range(10):
        send(other, "stop")
        answered = msgpack.unpackb(other.recv())["result"]["answered"]
    assert answered + 10 <= 20 * (time.monotonic() - began + 1) + 1


def test_fuzzed_commands_never_reach_a_bug(ask):
    rng = random.Random(1)
    keys = [
        "gain",
        "processing",
        "products",
        "rotator.home",
        "devices",
        "calibration.file",
        "frames",
    ]
    keys += ["token", "simulation.width", "devices.camera", "acquisition.lines", "", "."]
    values = [None, True, -1, 2**63, 1e308, "", "\0", b"x", [], [[]], {}, {"": {}}, {"gain": []}]
    for _ in range(300):
        args = {rng.choice(keys): rng.choice(values) for _ in range(rng.randrange(3))}
        message = bytearray(msgpack.packb({"cmd": rng.choice(["set", "status"]), "args": args}))
        for _ in range(rng.choice([0, 0, 1, 3])):
            message[rng.randrange(len(message))] = rng.randrange(256)
        reply = ask(bytes(message))
        assert reply["ok"] or reply["error"]["code"] != "internal", (message, reply)


def test_a_port_in_use_is_named(host, open_host):
    with pytest.raises(OSError, match=f"{host.control.endpoint}.*another daemon.*--control"):
        open_host({"control": host.control.endpoint})


@pytest.mark.skipif(not zmq.has("ipc"), reason="no ipc transport here")
def test_an_ipc_path_is_taken_only_if_nobody_uses_it(open_host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(OSError, match="ipc://notes: File exists"):
        open_host({"control": "ipc://notes"})
    assert (tmp_path / "notes").read_text() == "mine"
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind("rig")
    first = open_host({"control": "ipc://rig"})
    with pytest.raises(OSError, match="another daemon"):
        open_host({"control": "ipc://rig"})
    with Client(control="ipc://rig", timeout_s=60) as client:
        assert client.status().instance == first.publisher.instance


def test_a_command_inside_an_http_request_is_not_carried_out(host, client):
    # To ZeroMQ's first protocol version, "P" announces an 80-byte identity, and frames follow.
    command = msgpack.packb({"cmd": "start"})
    request = b"POST /".ljust(81, b"a") + bytes([len(command) + 1, 0]) + command
    port = int(host.control.endpoint.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=30) as page:
        page.sendall(request)
        try:
            while page.recv(4096):
                pass
        except ConnectionResetError:
            pass
    assert client.status().run is None


def test_a_client_times_out_and_a_later_daemon_ignores_the_old_command(open_host):
    first = open_host()
    endpoints = {"control": first.control.endpoint, "stream": first.publisher.endpoint}
    with Client(control=endpoints["control"], timeout_s=60) as client:
        frames = client.subscribe("scaled")
        client.start(frames=1)
        before = frames.receive()
        first.close()
        with pytest.raises(TimeoutError, match="Is a daemon running"):
            client.command("start", timeout_s=0.05)
        with pytest.raises(TimeoutError, match="nothing arrived"):
            frames.receive(0.05)
        open_host(endpoints)
        until(lambda: client.status().subscribed == ["scaled"])
        assert client.status().run is None
        client.start(frames=1)
        after = frames.receive()
    assert after.header.instance != before.header.instance
    assert after.missed == 0


def test_a_command_that_timed_out_during_start_up_is_not_carried_out(open_host, toy, monkeypatch):
    first = open_host()
    first.close()
    warm, waiting = toy.warm, []
    with (
        Client(control=first.control.endpoint, timeout_s=60) as client,
        ThreadPoolExecutor() as pool,
    ):

        def slow_warm(setup):
            with pytest.raises(TimeoutError):
                client.command("shutdown", timeout_s=0.3)
            waiting.append(pool.submit(client.status))
            warm(setup)

        monkeypatch.setattr(toy, "warm", slow_warm)
        host = open_host({"control": client.control})
        assert waiting[0].result().state == "idle"
        host.control.drain()
    assert not host.exiting.is_set()


def test_an_endpoint_without_its_transport_is_explained():
    with pytest.raises(ValueError, match="such as tcp://HOST:7811"):
        Client(control="127.0.0.1:7811").status()


def test_metrics_agree_with_status(host, client):
    client.start(frames=4)
    end = until(lambda: host.ends)[-1]
    with metrics_server(host, 0) as port:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/metrics") as page:
            text = page.read().decode()
    assert f"stokesd_acquired_total {end.counters.acquired}.0" in text
    assert 'stokesd_runs_total{outcome="completed"} 1.0' in text
    assert "stokesd_recording 0.0" in text
    assert 'stokesd_device_healthy{device="camera"} 1.0' in text
