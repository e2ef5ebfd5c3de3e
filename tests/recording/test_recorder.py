import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from stokesd.daemon.cli.record import record
from stokesd.daemon.recording import disk, session
from stokesd.drivers.kinds import RawFrame
from stokesd.protocol import CommandError, Fault
from stokesd.protocol.frames import unpack_frame
from stokesd.protocol.packing import pack
from stokesd.protocol.recording import list_recordings, open_recording
from stokesd.protocol.recording_store import Files
from tests.recording.rig import Fed, frame
from tests.waiting import next_event, until

MB = 10**6


def state(client):
    return client.command("status")["recording"]


def closed(client):
    until(lambda: state(client)["state"] == "idle")
    return open_recording(state(client)["path"])


def holds(recording, seqs):
    np.testing.assert_array_equal(recording["raw"][:], [frame(seq) for seq in seqs])
    assert recording["raw"].log["seq"].tolist() == list(seqs)


def running(host, **options):
    host.start_run(source := Fed(**options))
    return source


@pytest.fixture
def slow_disk(monkeypatch):
    """Writing a frame waits until this is set."""
    gate, write = threading.Event(), Files.write_frame
    monkeypatch.setattr(Files, "write_frame", lambda *args: (gate.wait(60), write(*args)))
    return gate


class Megabytes:
    devices = ()

    def __init__(self, count, lossless):
        self.count, self.lossless = count, lossless

    def frames(self, cancel):
        for number in range(self.count):
            yield RawFrame(np.full((4, MB // 8), number, np.uint16), 1)


BIG = {"simulation.width": MB // 8, "simulation.rate_hz": 1, "recording.queue_mb": 3}


def test_start_and_stop_during_a_run(daemon):
    host, client = daemon()
    (source := running(host)).feed(2)
    client.command("record", {"sample": "eye 3", "notes": "left", "folder": "study/day 1"})
    with pytest.raises(CommandError, match="is being recorded"):
        client.command("record")
    source.feed(3)
    until(lambda: state(client)["frames"] == 3)
    assert open_recording(state(client)["path"]).outcome == "unfinished"
    assert client.command("record_stop")["written"] == {"raw": 3}
    source.feed(2)
    holds(recording := closed(client), [2, 3, 4])
    facts = recording.attributes
    assert (facts["outcome"], facts["sample"], facts["notes"]) == ("completed", "eye 3", "left")
    assert (facts["run"], facts["simulated"]) == (host.run.id, True)
    assert facts["devices"]["camera"]["driver"] == "simulated"
    [listed] = client.command("recordings")["recordings"]
    assert (listed["id"], listed["frames"]) == (f"study/day 1/{recording.id}", {"raw": 3})
    assert client.command("fetch", {"recording": listed["id"], "product": "raw"})["frames"] == 3


def test_a_frame_count_ends_the_recording_and_not_the_run(daemon):
    host, client = daemon()
    client.command("record", {"frames": 3, "products": ["raw", "total"]})
    assert state(client)["state"] == "armed"
    running(host).feed(5)
    holds(recording := closed(client), range(3))
    assert (recording.outcome, len(recording["total"]), host.state) == ("completed", 3, "running")
    client.command("record", {"frames": 3})
    host.source.feed(1)
    client.stop()
    assert (closed(client).outcome, state(client)["frames"]) == ("stopped", 1)


def test_an_armed_recording_that_never_began_leaves_nothing(daemon):
    host, client = daemon()
    client.command("record")
    client.command("record_stop")
    assert list(host.recorder.folder.iterdir()) == []


def test_shutdown_closes_the_recording(daemon):
    host, client = daemon()
    path = client.command("record")["path"]
    running(host).feed(2)
    host.close()
    assert open_recording(path).outcome == "completed"


def test_a_lost_frame_fails_the_recording(daemon):
    host, client = daemon()
    client.command("record")
    (source := running(host)).feed(2)
    source.feed(2, lost=3)
    holds(recording := closed(client), range(2))
    assert (recording.outcome, recording.reason) == ("failed", "the device lost 3 frames after 2")


def test_a_product_that_cannot_be_made_fails_the_recording(daemon):
    host, client = daemon()
    client.command("record", {"products": ["total"]})
    (source := running(host)).feed(2)
    host.rig.warm = lambda setup: None
    client.set({"refuse_above": 1})
    source.feed(1)
    recording = closed(client)
    assert (recording.outcome, len(recording["total"])) == ("failed", 2)
    assert "too bright" in recording.reason


def test_a_setting_that_would_spoil_the_recording_is_refused(daemon):
    host, client = daemon()
    client.command("record", {"products": ["total"]})
    running(host).feed(1)
    with pytest.raises(CommandError, match=r"total is being recorded.*\(4, 8\).*\(2, 8\)"):
        client.set({"rows": 2})
    client.set({"gain": 2})
    client.command("record_stop")
    client.set({"rows": 2})


def goes_on(host, client, source):
    """Live view still gets frames, and the next recording works."""
    with client.subscribe("total") as frames:
        source.feed(1)
        while frames.receive().seq != source.count - 1:
            pass
    client.command("record", {"frames": 1})
    source.feed(1)
    assert closed(client).outcome == "completed"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk(daemon):
    host, client = daemon()
    chunk = Path(client.command("record")["path"]) / "raw/data/c.3.0.0"
    chunk.symlink_to("/dev/full")
    with client.events() as events:
        (source := running(host)).feed(6)
        assert "is full" in next_event(events, Fault).message
    holds(recording := closed(client), range(3))
    assert recording.outcome == state(client)["outcome"] == "failed"
    assert "is full (No space left on device)" in recording.reason
    goes_on(host, client, source)


def test_the_last_of_the_disk_is_kept_free(daemon, monkeypatch):
    host, client = daemon()
    client.command("record")
    (source := running(host)).feed(2)
    until(lambda: state(client)["frames"] == 2)
    monkeypatch.setattr(session, "room", lambda *_: 0)
    until(lambda: state(client)["space_left_bytes"] == 0)
    source.feed(1)
    holds(recording := closed(client), range(2))
    assert "is full (256 MB are kept free)" in recording.reason


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_stalled_disk(daemon, tmp_path):
    host, client = daemon({"recording.stall_timeout_s": 2})
    chunk = Path(client.command("record")["path"]) / "raw/data/c.3.0.0"
    (source := running(host)).feed(3)
    until(lambda: state(client)["frames"] == 3)
    os.mkfifo(chunk)  # Opening it to write blocks in the kernel, as a stalled disk does.
    source.feed(3)
    recording = closed(client)
    assert "stalled for 2 s" in state(client)["reason"]
    until(lambda: open_recording(recording.path).outcome == "failed")
    holds(recording, range(3))
    goes_on(host, client, source)
    pipe = chunk.rename(tmp_path / "pipe")
    pipe.read_bytes()  # The disk comes back.
    until(lambda: not recording.being_written)
    assert open_recording(recording.path).outcome == "failed"


def test_a_slow_disk_never_holds_up_a_free_running_source(daemon, slow_disk):
    host, client = daemon(BIG)
    client.command("record")
    host.start_run(Megabytes(10, lossless=False))
    until(lambda: host.counters.acquired == 10)
    slow_disk.set()
    recording = closed(client)
    assert (recording.outcome, len(recording["raw"])) == ("failed", 3)
    assert "slower than the source" in recording.reason


def test_a_burst_waits_in_memory(daemon, slow_disk):
    host, client = daemon({**BIG, "recording.memory_mb": 20})
    with pytest.raises(CommandError, match=r"takes 21 MB, and recording\.memory_mb allows 20"):
        client.command("record", {"frames": 21, "burst": True})
    client.command("record", {"frames": 10, "burst": True})
    host.start_run(Megabytes(10, lossless=False))
    until(lambda: state(client)["state"] == "finishing")
    slow_disk.set()
    recording = closed(client)
    assert recording.outcome == "completed"
    assert [data[0, 0] for data in recording["raw"]] == list(range(10))


def test_a_source_that_can_wait_does(daemon, slow_disk):
    host, client = daemon(BIG)
    client.command("record")
    host.start_run(Megabytes(10, lossless=True))
    until(lambda: state(client)["queued_bytes"] == 3 * MB)
    assert host.counters.acquired <= 3
    slow_disk.set()
    recording = closed(client)
    assert (recording.outcome, len(recording["raw"])) == ("completed", 10)


def test_rate_and_space_are_checked_first(daemon, monkeypatch):
    host, client = daemon({**BIG, "simulation.rate_hz": 40})
    assert disk.write_rate(host.config.folder) > 0
    monkeypatch.setattr(disk, "write_rate", lambda folder: 10 * MB)
    with pytest.raises(CommandError, match=r"takes 40 MB/s.* wrote 10 MB/s.* burst"):
        client.command("record")
    with pytest.raises(CommandError, match="needs 1,000,000,000 MB"):
        client.command("record", {"frames": 10**9, "force": True})
    assert list_recordings(host.recorder.folder) == []
    for args in {"frames": 3}, {"force": True}, {"frames": 100, "burst": True}:
        assert client.command("record", args)["state"] == "armed"
        client.command("record_stop")


def test_the_peak_rate_of_an_oscilloscope_is_not_held_against_the_disk(daemon, monkeypatch):
    host, client = daemon({**BIG, "simulation.rate_hz": 40})
    monkeypatch.setattr(disk, "write_rate", lambda folder: 10 * MB)
    monkeypatch.setattr(host.devices.frame_source, "dead_time", True)
    assert client.command("record")["state"] == "armed"


def test_a_disk_that_hangs_before_the_start_holds_up_nothing_else(daemon, monkeypatch):
    host, client = daemon({**BIG, "simulation.rate_hz": 40})
    entered, gate = threading.Event(), threading.Event()
    monkeypatch.setattr(disk, "write_rate", lambda _: (entered.set(), gate.wait(60), 1e9)[-1])
    with ThreadPoolExecutor(1) as other:
        answer = other.submit(client.command, "record")
        assert entered.wait(60)
        client.set({"gain": 2})
        client.command("record", {"force": True})
        gate.set()
        with pytest.raises(CommandError, match="is being recorded"):
            answer.result()
    assert len(list_recordings(host.recorder.folder)) == 1


def test_the_last_seconds(daemon):
    host, client = daemon()
    source = running(host)
    with pytest.raises(CommandError, match="no frames are being kept"):
        client.command("record_last")
    client.command("record_history", {"seconds": 0.5})
    source.feed(20)
    assert state(client)["history_s"] == 0.5
    client.command("record_last", {"seconds": 0.2})
    holds(closed(client), [17, 18, 19])
    client.stop()
    assert client.command("record_last", {"seconds": 9})["seconds"] == 0.5
    holds(recording := closed(client), range(14, 20))
    assert recording.outcome == "completed"


@pytest.mark.parametrize("folder", ["..", "a/../../b", "/tmp", "C:\\data", "link", "a.zarr/raw"])
def test_commands_stay_inside_the_data_folder(daemon, tmp_path, folder):
    host, client = daemon()
    (tmp_path / "elsewhere").mkdir()
    host.recorder.folder.mkdir()
    (host.recorder.folder / "link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(CommandError, match="inside the data folder"):
        client.command("record", {"folder": folder})
    with pytest.raises(CommandError, match="inside the data folder"):
        client.command("fetch", {"recording": f"{folder}/x", "product": "raw"})
    assert list(tmp_path.rglob("*.zarr")) == []


def test_fetch_gives_what_was_published(daemon):
    host, client = daemon()

    def fetch(product, **args):
        reply = client.command("fetch", {"product": product, **args})
        assert (reply["clip"] and tuple(reply["clip"])) == host.setup.format.clip
        return unpack_frame(product, pack(reply["header"]), reply["payload"])

    client.command("record")
    with client.subscribe("raw", "total", queue=20) as frames:
        running(host, lossless=True).feed(5)
        live = {(got.name, got.seq): got for got in (frames.receive() for _ in range(10))}
    for name, args in ("raw", {"seq": 4}), ("total", {"index": 3, "process": True}):
        got = fetch(name, **args)
        then = live[name, got.seq]
        assert got.seq in args.values()
        np.testing.assert_array_equal(got.data, then.data)
        assert (got.meta, got.header.run, got.header.dims) == (then.meta, host.run.id, ("y", "x"))
    client.stop()
    with pytest.raises(CommandError, match="no raw with seq 9"):
        fetch("raw", seq=9)
    with pytest.raises(CommandError, match="no product 'total'"):
        fetch("total")


def test_a_sweep_is_taken_up_by_another_daemon(daemon):
    host, client = daemon()
    client.command("record", {"sample": "leaf"})
    path = host.recorder.arm(["raw", "total"], attrs={"sweep": {"bands": 2}})
    running(host, lossless=True).feed(3)
    client.stop()
    assert list_recordings(host.recorder.folder) == [path]
    assert open_recording(path).outcome == "stopped"

    host, client = daemon({"processing.gain": 2})
    host.recorder.arm(["raw"], append_to=path)
    running(host, lossless=True).feed(5)
    client.stop()
    holds(recording := open_recording(path), range(5))
    assert (recording.attributes["sweep"], recording.attributes["sample"]) == ({"bands": 2}, "leaf")
    assert [
        recording.settings(r)["processing"]["gain"] for r in recording["total"].log["revision"]
    ] == [1, 1, 1, 2, 2]


def test_a_sweep_ends_with_its_recording(daemon, monkeypatch, tmp_path):
    host, _ = daemon()
    host.recorder.arm(attrs={})
    monkeypatch.setattr(Files, "write_frame", lambda *_: (tmp_path / "absent").stat())
    running(host, lossless=True).feed(1)
    assert "its recording failed" in until(lambda: host.ends)[0].reason


def test_the_command_line(daemon):
    host, client = daemon({"simulation.rate_hz": 50})
    (app := typer.Typer()).command()(record)

    def run(*words):
        options = ["--control", host.control.endpoint]
        return CliRunner().invoke(app, [*words, *options], catch_exceptions=False).stdout

    assert "the next run will be recorded" in run("--sample", "a")
    (source := running(host)).feed(2)
    assert "completed: 2 raw in" in run("stop")
    run("keep", "1")
    source.feed(3)
    assert "completed: 2 raw in" in run("last", "0.1")
    client.stop()
    client.start()
    assert "completed: 4 raw, 4 total in" in run("--frames", "4", "-p", "raw,total")
    with pytest.raises(ValueError, match="record takes one of"):
        run("halt")
