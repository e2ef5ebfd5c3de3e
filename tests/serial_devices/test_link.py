"""The VISA link, through each of its three ways of moving bytes."""

import socket
from contextlib import ExitStack, closing
from threading import Event

import numpy as np
import pytest

from stokesd.drivers import ports, visa
from stokesd.drivers.kinds import BadReply, DeviceDisconnected, DeviceTimeout, Interrupted
from stokesd.drivers.visa import Link, Probe, VisaSettings
from stokesd.sim.table import Table
from stokesd.sim.wire.device import WireDevice
from stokesd.sim.wire.server import WireServer
from tests.serial_devices.bench import NEVER, needs_terminal

PROBE = Probe(b"who\r", rb"parrot\n")
BLOCK = np.random.default_rng(0).integers(0, 16, 1 << 22, dtype=np.uint8)


class Parrot(WireDevice):
    driver = "none"

    def power_on(self):
        pass

    def answer(self, request):
        if request.startswith(b"block"):
            return [b"#", BLOCK[: int(request[5:])].data, b"\n"]
        return b"parrot\n" if request == b"who" else request + b"\n"


@pytest.fixture(
    params=[
        "socket",
        "socket, public interface",
        pytest.param("terminal", marks=needs_terminal),
        pytest.param("terminal, public interface", marks=needs_terminal),
    ]
)
def way(request, monkeypatch):
    if "public" in request.param:
        monkeypatch.setattr(visa, "port_of", lambda resource, timeout_s: ports._Visa(resource))
    return request.param


@pytest.fixture
def faults():
    return Table().faults


@pytest.fixture
def link(way, faults):
    table = Table()
    table.faults = faults
    with ExitStack() as stack:
        server = stack.enter_context(WireServer(Parrot("it", table), terminal="terminal" in way))
        link = Link("it", VisaSettings(resource=server.resource, timeout_s=20), PROBE)
        stack.enter_context(closing(link)).open(NEVER)
        yield link


def say(link, word, timeout_s=20):
    vars(link._settings)["timeout_s"] = timeout_s
    return link.ask(f"{word}\r".encode(), b"\n", r"\d+", NEVER)[0]


def test_a_block_full_of_line_ends_is_read_by_its_length(link, way):
    block = np.empty(len(BLOCK) if way == "socket" else 3000, np.uint8)
    with link.exchange(NEVER):
        link.write(b"block%d\r" % len(block))
        assert link.read_exactly(1) == b"#"
        link.read_into(block.data)
        assert link.read_exactly(1) == b"\n"
    np.testing.assert_array_equal(block, BLOCK[: len(block)])


def test_a_late_reply_is_not_the_answer_to_a_later_request(link, faults):
    faults.inject("it", "late_reply", duration_s=0.5)
    with pytest.raises(DeviceTimeout):
        say(link, 1, timeout_s=0.02)
    for word in range(2, 5):
        try:  # The probe times out too, so that several of its replies are on their way.
            assert say(link, word, timeout_s=0.02) == str(word)
        except DeviceTimeout:
            continue
    assert [say(link, word) for word in (5, 6)] == ["5", "6"]


def test_a_block_that_was_left_half_read_is_passed_over(link, way):
    cancel = Event()

    def read_half():
        with link.exchange(cancel):
            link.write(b"block%d\r" % (len(BLOCK) if way == "socket" else 3000))
            link.read_exactly(100)
            cancel.set()
            link.read_until(b"never")

    with pytest.raises(Interrupted):
        read_half()
    assert say(link, 7) == "7"


@pytest.mark.parametrize("way", ["socket"])
def test_a_reply_without_end_is_refused(link):
    with pytest.raises(BadReply):
        link.ask(b"block%d\r" % len(BLOCK), b"never", "", NEVER)
    assert say(link, 7) == "7"


def test_a_port_on_which_nothing_listens_is_no_time_out():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        resource = f"TCPIP::127.0.0.1::{held.getsockname()[1]}::SOCKET"
        with pytest.raises(DeviceDisconnected, match=r"cannot open TCPIP.*refused"):
            Link("it", VisaSettings(resource=resource), PROBE).open(NEVER)


@needs_terminal
@pytest.mark.parametrize("way", ["terminal"])
def test_a_serial_port_cannot_be_opened_twice(link):
    with pytest.raises(DeviceDisconnected, match="it is locked"):
        Link("second", link._settings, PROBE).open(NEVER)
    assert say(link, 7) == "7"


@pytest.mark.parametrize("way", ["socket"])
def test_small_writes_are_not_held_back(link):
    assert link._port._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@needs_terminal
def test_output_that_flow_control_holds_up_is_dropped_before_the_port_closes(wire, monkeypatch):
    wired, dropped = wire("esp301", terminal=True).open(), []
    monkeypatch.setattr("serial.Serial.out_waiting", 4)
    monkeypatch.setattr("serial.Serial.reset_output_buffer", lambda port: dropped.append(port))
    wired.driver.close()
    assert len(dropped) == 1


def test_reconnecting_leaves_nothing_behind_in_pyvisa(link):
    def remembered():
        link.open(NEVER)
        tables = vars(link._resource.visalib).values()
        return sum(len(table) for table in tables if isinstance(table, dict))

    assert len({remembered() for _ in range(5)}) == 1
