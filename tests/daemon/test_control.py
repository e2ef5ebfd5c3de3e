import random
import socket
import urllib.request

import msgpack
import pytest
import zmq

from stokesd.daemon.metrics import metrics_server
from stokesd.protocol import Client
from stokesd.protocol.commands import MAX_COMMAND_BYTES
from tests.waiting import until


@pytest.fixture(params=[zmq.REQ, zmq.DEALER], ids=["req", "dealer"])
def ask(request, host):
    with zmq.Context.instance().socket(request.param) as peer:
        peer.linger, peer.rcvtimeo = 0, 60_000
        peer.connect(host.control.endpoint)

        def ask(message):
            peer.send(message if isinstance(message, bytes) else msgpack.packb(message))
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


def test_metrics_agree_with_status(host, client):
    client.start(frames=4)
    end = until(lambda: host.ends)[-1]
    with metrics_server(host, 0) as port:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/metrics") as page:
            text = page.read().decode()
    assert f"stokesd_acquired_total {end.counters.acquired}.0" in text
    assert 'stokesd_runs_total{outcome="completed"} 1.0' in text
    assert 'stokesd_device_healthy{device="camera"} 1.0' in text
