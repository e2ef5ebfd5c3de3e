import itertools
import time

import numpy as np
import pytest

from stokesd.daemon import backlog
from stokesd.daemon.ports import Tap
from stokesd.daemon.run import OVERLAP
from stokesd.drivers.kinds import RawFrame
from stokesd.protocol import CommandError, Fault, Heartbeat, Notice, RunEnd, RunStart
from tests.waiting import next_event, until


def adds_up(counters):
    dropped = sum(counters.dropped.values())
    return counters.acquired == counters.processed + dropped + counters.in_flight


class Numbered:
    devices = ()

    def __init__(self, count, lossless):
        self.count, self.lossless, self.given, self.closed = count, lossless, 0, False

    def frames(self, cancel):
        try:
            for i in range(self.count):
                self.given += 1
                yield RawFrame(np.full((4, 8), i, np.uint16), time.time_ns())
        finally:
            self.closed = True


class Keeper(Tap):
    def __init__(self, *products):
        self.products, self.raw, self.made, self.missed = frozenset(products), [], [], []

    def needs(self):
        return self.products

    def acquired(self, acquisition):
        self.raw.append(acquisition.seq)

    def produced(self, acquisition, products):
        self.made += [(acquisition.seq, product.name) for product in products]

    def unprocessed(self, acquisition, reason):
        self.missed.append(acquisition.seq)


def test_a_run_is_announced_and_counted(client):
    with client.events() as events, client.subscribe("raw", "scaled", queue=100) as frames:
        run = client.start(frames=5)
        assert next_event(events, RunStart).run == run
        end = next_event(events, RunEnd)
        received = [frames.receive() for _ in range(2 * end.counters.processed)]
        assert next_event(events, Heartbeat).state == "idle"
    assert (end.run, end.outcome, end.counters.in_flight) == (run, "completed", 0)
    assert end.counters.acquired - end.counters.dropped.get("device", 0) == 5
    assert adds_up(end.counters)
    assert frames.missed == events.missed == 0
    for raw, scaled in zip(received[::2], received[1::2], strict=True):
        assert (raw.name, scaled.name, raw.seq) == ("raw", "scaled", scaled.seq)
        assert scaled.meta["simulated"] is True
        np.testing.assert_array_equal(raw.data, scaled.data)
    assert client.status().runs[-1].run == run


def test_overload_skips_to_the_newest_frame_and_never_queues(host, client, toy):
    toy.gate.clear()
    source, tap = Numbered(500, lossless=False), Keeper()
    host.attach(tap)
    with client.subscribe("scaled") as frames:
        host.start_run(source)
        until(lambda: source.closed)
        assert host.counters.in_flight <= OVERLAP + 1
        assert adds_up(host.counters)
        toy.gate.set()
        counters = until(lambda: host.ends)[-1].counters
        assert [frames.receive().seq for _ in range(counters.processed)][-1] == 499
    assert counters.processed <= OVERLAP + 1
    assert counters.dropped == {"skipped": 500 - counters.processed}
    assert tap.raw == list(range(500))


def test_a_lossless_source_waits_for_processing(host, toy):
    toy.gate.clear()
    source = Numbered(50, lossless=True)
    host.start_run(source)
    until(lambda: source.given == OVERLAP + backlog.LOSSLESS_FRAMES + 1)
    time.sleep(0.05)
    assert source.given == OVERLAP + backlog.LOSSLESS_FRAMES + 1
    toy.gate.set()
    counters = until(lambda: host.ends)[-1].counters
    assert (counters.processed, counters.dropped) == (50, {})


@pytest.mark.parametrize("lookback", [0, 1])
def test_frames_are_delivered_in_order_and_overlap_only_if_independent(host, client, toy, lookback):
    client.set({"slow_at": 2, "lookback": lookback})
    toy.order.clear()
    tap = Keeper("scaled")
    host.attach(tap)
    with client.subscribe("scaled") as frames:
        host.start_run(Numbered(6, lossless=True))
        assert [frames.receive().seq for _ in range(6)] == list(range(6))
    until(lambda: host.ends)
    assert [seq for seq, _ in tap.made] == list(range(6))
    assert (toy.order == list(range(6))) == bool(lookback)


def test_a_tap_gets_every_product_or_is_told(host, toy, monkeypatch):
    monkeypatch.setattr(backlog, "BACKLOG_BYTES", 20 * 64)
    toy.gate.clear()
    source, tap = Numbered(50, lossless=False), Keeper("shifted")
    host.attach(tap)
    host.start_run(source)
    until(lambda: source.closed)
    toy.gate.set()
    counters = until(lambda: host.ends)[-1].counters
    assert sorted([seq for seq, _ in tap.made] + tap.missed) == list(range(50))
    assert counters.dropped == {"overflow": len(tap.missed)}
    assert 21 <= len(tap.made) <= 21 + OVERLAP


def test_live_view_gives_way_to_a_tap_that_is_falling_behind(host, client, toy, monkeypatch):
    monkeypatch.setattr(backlog, "BACKLOG_BYTES", 20 * 64)
    toy.gate.clear()
    source, tap = Numbered(20, lossless=False), Keeper("shifted")
    host.attach(tap)
    with client.subscribe("scaled", queue=20) as frames:
        host.start_run(source)
        until(lambda: source.closed)
        toy.gate.set()
        seen = [frames.receive().seq]
        while seen[-1] < 19:
            seen.append(frames.receive().seq)
    until(lambda: host.ends)
    assert [seq for seq, _ in tap.made] == list(range(20))
    assert {4, 5, 6}.isdisjoint(seen)
    assert seen[-9:] == list(range(11, 20))
    assert toy.asked.count({"shifted"}) == 20 - len(seen)


def test_a_failing_tap_is_detached_and_the_run_goes_on(host, client):
    tap = Tap()
    tap.acquired = lambda acquisition: 1 / 0
    host.attach(tap)
    with client.events() as events:
        host.start_run(Numbered(5, lossless=True))
        assert "ZeroDivision" in next_event(events, Fault).message
        assert next_event(events, RunEnd).counters.processed == 5


def test_only_what_is_subscribed_is_computed(host, client, toy):
    def asked_in_a_run():
        toy.asked.clear()
        ended = len(host.ends)
        host.start_run(Numbered(2, lossless=True))
        until(lambda: len(host.ends) > ended and host.state == "idle")
        return set(toy.asked)

    assert asked_in_a_run() == {frozenset()}
    with client.subscribe("shifted"):
        assert asked_in_a_run() == {frozenset({"shifted"})}
    until(lambda: not client.status().subscribed)
    with client.subscribe():
        assert asked_in_a_run() == {frozenset({"scaled"})}


def test_a_product_that_cannot_be_given_is_refused_with_the_reason(client):
    with pytest.raises(CommandError, match="one input state"):
        client.subscribe("impossible")
    with pytest.raises(CommandError, match="did you mean 'scaled'"):
        client.subscribe("scalde")


def test_a_frame_that_cannot_be_processed_is_counted_and_reported(host, client):
    client.set({"fail_at": 2})
    with client.events() as events:
        host.start_run(Numbered(5, lossless=True))
        assert "a bad frame" in next_event(events, Fault).message
        end = next_event(events, RunEnd)
    assert (end.outcome, end.counters.processed) == ("failed", 4)
    assert end.counters.dropped == {"error": 1}


def test_frames_that_the_device_lost_leave_a_gap_in_seq(host):
    tap = Keeper()
    host.attach(tap)
    host.devices.table.faults.inject("camera", "lost_frame", at=2)
    host.rig.start(host, 5)
    counters = until(lambda: host.ends)[-1].counters
    assert counters.dropped["device"] == tap.raw[-1] - 4 >= 1
    assert adds_up(counters)


def test_after_a_disconnect_settings_return_and_the_next_run_works(host, client):
    client.set({"camera.exposure_s": 0.002})
    with client.events() as events:
        host.devices.table.faults.inject("camera", "disconnect", at=2, duration_s=2)
        client.start()
        assert next_event(events, Fault).source == "camera"
        assert next_event(events, RunEnd).outcome == "failed"
        until(lambda: client.status().devices["camera"].healthy)
        camera = client.status().devices["camera"]
        assert (camera.reconnections, camera.position) == (1, {"exposure_s": 0.002})
        client.start(frames=3)
        assert next_event(events, RunEnd).outcome == "completed"


def test_settings_change_whole_and_between_frames(client):
    with client.newest("raw", "scaled", "shifted") as live, client.events() as events:
        client.start()
        for revision in range(1, 8):
            result = client.set({"gain": revision + 1, "processing": {"offset": revision}})
            assert result["revision"] == revision
            for frames in live:
                made_with = frames["raw"].meta["revision"]
                raw = frames["raw"].data
                np.testing.assert_array_equal(frames["scaled"].data, raw * (made_with + 1.0))
                np.testing.assert_array_equal(frames["shifted"].data, raw + float(made_with))
                if made_with == revision:
                    break
        assert next_event(events, Notice).details["revision"] == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"offset": 3, "gain": -1}, "must not be negative"),
        ({"offset": 3, "gain": "much"}, "processing.gain: Input should be a valid number"),
        ({"offset": 3, "gain": float("nan")}, "finite"),
        ({"lines": 2}, "did you mean 'acquisition.lines'"),
        ({"gian": 2}, "did you mean 'gain'"),
        ({"processing.gian": 2}, "did you mean 'gain'"),
        ({"offset": 3, "products": ["impossible"]}, "one input state"),
        ({"offset": 3, "simulation.width": 9}, "format of frames is fixed"),
        ({"offset": 3, "acquisition.lines": 2}, "between runs"),
        ({"offset": 3, "calibration.file": "absent.npz"}, "absent.npz"),
        ({"offset": 3, "rotator.angle_deg": 4}, "cannot be undone"),
        ({"rotator.angle_deg": "4"}, "must be a number"),
        ({"rotator.speed": 4}, "cannot be set by hand"),
        ({"camera.exposure_s": 0.1, "rotator.angle_deg": 4}, "exposure by itself"),
        ({"stream": "tcp://127.0.0.1:1"}, "cannot be set"),
        ({}, "nothing to set"),
    ],
)
def test_a_refused_change_changes_nothing(client, values, message):
    client.start()
    before = client.status()
    with pytest.raises(CommandError, match=message):
        client.set(values)
    after = client.status()
    assert (after.revision, after.settings, after.state) == (0, before.settings, "running")


def test_an_exclusive_run_refuses_other_clients(host, client, toy):
    toy.gate.clear()
    host.start_run(Numbered(50, lossless=True), exclusive="a sweep is running")
    for values in {"gain": 2}, {"rotator.angle_deg": 3}:
        with pytest.raises(CommandError, match="a sweep is running"):
            client.set(values)


def test_a_device_moves_by_hand_during_a_run(host, client):
    client.start()
    moved = client.set({"rotator.angle_deg": 30})["devices"]["rotator"]["angle_deg"]
    assert moved == pytest.approx(30, abs=0.1)
    assert host.devices.table.rotator_deg.value == pytest.approx(30, abs=0.1)


def test_start_and_stop_say_what_holds_afterwards(client):
    assert client.stop() is None
    runs = []
    for _ in range(3):
        runs.append(client.start())
        assert client.start() == runs[-1]
        end = client.stop()
        assert (end.run, end.outcome, client.status().state) == (runs[-1], "stopped", "idle")
    assert all(a != b for a, b in itertools.pairwise(runs))


def test_stop_interrupts_a_stalled_device(host, client):
    host.devices.table.faults.inject("camera", "stall", at=1, duration_s=3000)
    client.start()
    until(lambda: host.counters.acquired)
    assert client.stop().outcome in ("stopped", "failed")
