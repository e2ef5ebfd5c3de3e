import threading
import time
import weakref
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from stokesd.daemon import publisher, topics
from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.protocol import Notice
from tests.waiting import next_event, until

MEGABYTE = 10**6


@pytest.fixture
def host(open_host):
    """With raw frames as large as those of PS-OCT."""
    return open_host({"simulation.width": 800 * 1024})


class Feed:
    """Publishes fresh arrays, and knows how many bytes of them are still held."""

    def __init__(self, host):
        self.host, self.seq, self.sent = host, 0, []

    def send(self, names=("raw", "scaled", "shifted"), size=13 * MEGABYTE):
        products = [
            Product(name, np.full(size, self.seq % 256, np.uint8), ("x",)) for name in names
        ]
        self.sent += [(weakref.ref(p.data), size) for p in products]
        acquisition = Acquisition(self.seq, time.time_ns(), products[0].data, {}, self.host.setup)
        self.host.publisher.publish("run", acquisition, products)
        self.seq += 1

    def held(self):
        return sum(size for array, size in self.sent if array() is not None)


@pytest.fixture
def stall(host):
    """Adds a subscriber to everything, which never reads."""
    with ExitStack() as sockets:

        def stall():
            socket = sockets.enter_context(zmq.Context.instance().socket(zmq.SUB))
            socket.linger, socket.rcvhwm = 0, 1
            socket.connect(host.publisher.endpoint)
            socket.subscribe("")
            socket.subscribe(f"~{id(socket)}")
            assert host.publisher.wait_for_topic(f"~{id(socket)}", 60)

        yield stall


def test_beside_a_stalled_subscriber_a_healthy_one_gets_everything(host, client, stall):
    feed = Feed(host)
    stall()
    with client.subscribe("raw", "scaled", "shifted") as frames, client.events() as events:
        for seq in range(25):
            feed.send()
            host.emit(Notice(subject="progress", details={"seq": seq}))
            received = [frames.receive() for _ in range(3)]
            assert [(f.seq, f.data[0], f.data[-1]) for f in received] == [(seq, seq, seq)] * 3
            assert next_event(events, Notice).details == {"seq": seq}
    assert frames.missed == events.missed == 0
    assert 13 * MEGABYTE < feed.held() < 200 * MEGABYTE


def test_what_many_stalled_subscribers_pin_is_capped(host, client, stall, monkeypatch):
    monkeypatch.setattr(publisher, "BYTES_PINNED", 50 * MEGABYTE)
    feed = Feed(host)
    with client.subscribe("raw") as frames:
        for _ in range(8):
            stall()
            for _ in range(20):
                feed.send(["raw"], 2 * MEGABYTE)
            until(lambda: feed.held() < 60 * MEGABYTE)

        def healthy_one_is_back():
            feed.send(["raw"], 1)
            try:
                while frames.receive(0.1).data.size != 1:
                    pass
            except TimeoutError:
                return False
            return True

        until(healthy_one_is_back)


def test_small_frames_count_towards_that_cap_though_they_are_copied(open_host, monkeypatch, caplog):
    monkeypatch.setattr(publisher, "BYTES_PINNED", 20 * MEGABYTE)
    feed = Feed(host := open_host())
    with zmq.Context.instance().socket(zmq.SUB) as stalled:
        stalled.linger, stalled.rcvhwm = 0, 1
        stalled.connect(host.publisher.endpoint)
        stalled.subscribe("raw")
        assert host.publisher.wait_for_topic("raw", 60)
        while "dropping all" not in caplog.text:
            feed.send(["raw"], 100_000)
            assert feed.seq < 900
    assert feed.seq >= 200


def test_a_connection_with_too_many_topics_is_closed_and_no_other(host, client, caplog):
    feed = Feed(host)
    with zmq.Context.instance().socket(zmq.SUB) as greedy:
        greedy.linger, greedy.reconnect_ivl = 0, -1
        greedy.connect(host.publisher.endpoint)
        for name in "raw", *map(str, range(1, topics.MAX_TOPICS)):
            greedy.subscribe(name)
        until(lambda: len(host.publisher.topics) == topics.MAX_TOPICS)
        with client.subscribe("raw") as frames:
            assert "dropping" not in caplog.text
            greedy.subscribe("one more")
            until(lambda: host.publisher.topics == {"raw"})
            assert "over 256 topics" in caplog.text
            feed.send(["raw"], 1)
            assert frames.receive().seq == 0


@pytest.mark.parametrize("way", ["subscribe", "newest"])
def test_a_subscriber_may_wait_for_ever(host, client, way):
    with getattr(client, way)("raw") as frames:
        threading.Timer(0.05, Feed(host).send, [["raw"], 1]).start()
        assert frames.receive(float("inf"))


def test_large_frames_after_many_small_ones_still_arrive(host, client):
    feed = Feed(host)
    with client.subscribe("raw") as frames:
        for size in [10] * 97 + [13 * MEGABYTE] * 3:
            feed.send(["raw"], size)
            assert frames.receive().data.size == size


def test_a_reader_that_falls_behind_is_told_how_many_it_missed(host, client):
    feed = Feed(host)
    with client.subscribe("raw", queue=1) as frames:
        for _ in range(40):
            feed.send(["raw"])
        received = [frames.receive()]
        while received[-1].seq < 40:
            try:
                received.append(frames.receive(0.2))
            except TimeoutError:
                feed.send(["raw"])
    assert frames.missed == sum(frame.missed for frame in received) > 0
    assert len(received) + frames.missed == received[-1].seq + 1


def test_newest_gives_a_complete_set_and_never_an_old_one(host, client):
    feed = Feed(host)
    with client.newest("raw", "shifted") as live:
        for seq in range(60):
            feed.send(size=1000)
            until(lambda seq=seq: live._newest and live._newest["raw"].seq == seq)
        assert {name: f.seq for name, f in live.receive().items()} == {"raw": 59, "shifted": 59}
        with pytest.raises(TimeoutError):
            live.receive(0.05)


@pytest.mark.parametrize(
    "data",
    [
        np.arange(12, dtype=">u2").reshape(3, 4).T,
        np.arange(8, dtype="<c8")[::2] * 1j,
        np.array([True, False]),
        np.zeros((0, 3), np.float32),
        np.array(np.nan, np.float32),
    ],
)
def test_any_array_arrives_as_it_was(host, client, data):
    with client.subscribe("raw") as frames:
        product = Product("raw", data, ("x",) * data.ndim, meta={"angle": np.float32(0.5)})
        host.publisher.publish("run", Acquisition(0, 0, data, {}, host.setup), [product])
        frame = frames.receive()
    np.testing.assert_array_equal(frame.data, data)
    assert frame.data.shape == data.shape
    assert frame.meta == {"angle": 0.5}
