import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
import zmq

from stokesd.protocol import Client, CommandError

STOKESD = [sys.executable, "-m", "stokesd.daemon"]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """The daemon's folder, in which the key of `former` has been withdrawn."""
    root = tmp_path_factory.mktemp("keys")
    names = ["--client", "operator", "--client", "former", "--view-only", "guest"]
    subprocess.run([*STOKESD, "keys", root / "rig", *names], check=True)
    (root / "rig/control/former.key").unlink()
    return root / "rig"


def test_keys_are_private_and_never_replaced(keys):
    secret = keys / "clients/guest/client.key_secret"
    before = secret.read_bytes(), (keys / "daemon.key").read_bytes()
    for name, message in ("guest", "already a client"), ("../up", "letters, digits"):
        again = subprocess.run([*STOKESD, "keys", keys, "--client", name], capture_output=True)
        assert message in again.stderr.decode()
    assert (secret.read_bytes(), (keys / "daemon.key").read_bytes()) == before
    assert os.name != "posix" or secret.stat().st_mode & 0o077 == 0


def test_each_key_gets_its_rights_and_no_more(open_host, keys):
    host = open_host({"keys": keys})
    endpoints = host.publisher.endpoint, host.control.endpoint
    with ExitStack() as clients:
        operator, guest, former, stranger = (
            clients.enter_context(
                Client(*endpoints, timeout_s=60, keys=name and keys / "clients" / name)
            )
            for name in ("operator", "guest", "former", None)
        )
        assert (operator.status().may_control, guest.status().may_control) == (True, False)
        with guest._connect(zmq.DEALER, endpoints[1]) as plain:
            for parts in [b""], [b"", b""], [b"x"] * 20:
                plain.send_multipart(parts)
                assert plain.poll(60_000)
                assert b"malformed" in plain.recv_multipart()[-1]
        watching = guest.subscribe("raw")
        for command in "start", "stop", "shutdown", "set", "record":
            with pytest.raises(CommandError, match="view-only"):
                guest.command(command)
        operator.start()
        assert watching.receive().data.shape == (4, 8)
        for outsider in former, stranger:
            with pytest.raises(TimeoutError):
                outsider.command("status", timeout_s=0.3)
            with outsider._connect(zmq.SUB, endpoints[0]) as socket:
                socket.subscribe("")
                assert not socket.poll(300)


def test_a_withdrawn_key_ends_at_once_and_the_log_says_who(open_host, keys, tmp_path, caplog):
    caplog.set_level("INFO", "stokesd")
    own = shutil.copytree(keys, tmp_path / "keys")
    control = open_host({"keys": own}).control.endpoint
    with Client(control=control, timeout_s=60, keys=own / "clients/operator") as operator:
        operator.stop()
        (own / "control/operator.key").rename(own / "view/operator.key")
        with pytest.raises(CommandError, match="view-only"):
            operator.start()
        assert operator.status().run is None
        (own / "view/operator.key").unlink()
        with pytest.raises(CommandError, match="no longer listed"):
            operator.status()
    assert "command stop {} from operator at 127.0.0.1" in caplog.text
    assert "start from operator at 127.0.0.1 is forbidden" in caplog.text


def test_a_damaged_key_is_named(open_host, keys, tmp_path):
    own = shutil.copytree(keys, tmp_path / "keys")
    shutil.copy(own / "daemon.key", own / "daemon.key_secret")
    with pytest.raises(ValueError, match=r"daemon.key_secret holds no secret key"):
        open_host({"keys": own})
    cut = own / "clients/guest/daemon.key"
    cut.write_bytes(cut.read_bytes()[:-10])
    with pytest.raises(ValueError, match=r"daemon.key is damaged"):
        Client(control="tcp://127.0.0.1:1", keys=cut.parent).status()


@pytest.fixture
def two_hosts():
    """Two network namespaces joined by a cable, and the command prefix that enters each."""
    if not (shutil.which("ip") and hasattr(os, "geteuid") and os.geteuid() == 0):
        pytest.skip("making network namespaces needs root and iproute2")
    names = [f"stokesd-{uuid.uuid4().hex[:8]}" for _ in range(2)]

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    with ExitStack() as made:
        for name in names:
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("this machine does not allow network namespaces")
            made.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
        yield [["ip", "netns", "exec", name] for name in names]


WATCH = """
import sys
from stokesd.protocol import Client
with Client(control="tcp://192.0.2.1:7811", keys=sys.argv[1], timeout_s=60) as client:
    print(client.subscribe("intensity").receive().header.dims)
"""


def test_between_two_hosts(two_hosts, keys):
    rig, desk = two_hosts
    serve = [*rig, *STOKESD, "demo", "oct", "--no-viewer"]
    serve += ["--stream", "tcp://0.0.0.0:7810", "--control", "tcp://0.0.0.0:7811"]
    assert "insecure = true" in subprocess.run(serve, capture_output=True, text=True).stderr

    def from_desk(*command):
        done = subprocess.run([*desk, *command], capture_output=True, text=True)
        return done.stdout + done.stderr

    shutdown = [*STOKESD, "shutdown", "--control", "tcp://192.0.2.1:7811"]
    with subprocess.Popen([*serve, "--set", f"keys={keys}"], stdout=subprocess.PIPE) as daemon:
        try:
            assert b"is ready" in daemon.stdout.readline()
            assert "('x', 'z')" in from_desk(sys.executable, "-c", WATCH, keys / "clients/guest")
            assert "no answer" in from_desk(*shutdown)
            assert "view-only" in from_desk(*shutdown, "--keys", keys / "clients/guest")
            assert not from_desk(*shutdown, "--keys", keys / "clients/operator")
            assert daemon.wait(60) == 0
        finally:
            daemon.kill()
