"""A PS-OCT daemon on wire-level simulators, under random faults, clients and recordings.

`python -m tests.daemon.soak MINUTES [SEED]` prints what happened, and fails on any broken promise.
"""

import itertools
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.lifetime import RELEASE_INTERVAL_S
from stokesd.daemon.wire_rig import WireRig
from stokesd.drivers.kinds import FrameFormat
from stokesd.protocol import Calibration, CommandError, RunEnd, open_recording
from stokesd.sim.bench import View

FAULTS = {
    "digitizer": [
        "silence",
        "late_reply",
        "garbage",
        "split_reply",
        "disconnect",
        "stall",
        "reset",
    ],
    "shutter": ["silence", "late_reply", "garbage", "split_reply", "disconnect"],
}
SETTINGS = {
    "simulation.a_lines": 128,
    "simulation.line_rate_hz": 4000,
    "devices.digitizer.timeout_s": 1.0,
    "devices.shutter.timeout_s": 1.0,
}
STALLING = """
import sys, time, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.rcvhwm = 2
socket.connect(sys.argv[1])
socket.subscribe(sys.argv[2])
time.sleep(60)
"""


class Soak:
    def __init__(self, wire, daemon, folder, seed):
        self.wire, self.daemon, self.folder = wire, daemon, folder
        self.rng = random.Random(seed)
        self.client = daemon.client(timeout_s=60)
        self.done = threading.Event()
        self.tally = Counter()
        self.stalled = []
        self.calibration = Calibration.load(next(folder.glob("*.npz")))
        ring = range(wire.simulation.ring_frames)
        self.true_frames = {zlib.crc32(wire.table.bench.frame(View(i))) for i in ring}
        status = self.client.status()
        self.format = FrameFormat(**status.frame | {"shape": tuple(status.frame["shape"])})
        self.revisions = {0: status.settings["processing"]}
        self.changing = threading.Lock()

    def verify(self, raw, products, revision, meta):
        """The raw frame is one that the bench made, and the products are its, at that revision."""
        assert zlib.crc32(raw) in self.true_frames, "a torn frame"
        with self.changing:
            processing = self.wire.rig.Processing.model_validate(self.revisions[revision])
        setup = self.wire.rig.setup(processing, self.format, self.calibration, threads=1)
        for again in Acquisition(0, 0, raw, meta, setup).products(frozenset(products)):
            np.testing.assert_array_equal(products[again.name], again.data, "a mislabelled frame")

    def check_frames(self):
        with self.client.newest("raw", "entropy", "retardation") as live:
            last = "", -1
            while not self.done.wait(0.1):
                with suppress(TimeoutError):
                    frames = live.receive(0.2)
                    raw = frames.pop("raw")
                    assert raw.header.run != last[0] or raw.seq > last[1], "an old frame"
                    last = raw.header.run, raw.seq
                    products = {name: frame.data for name, frame in frames.items()}
                    self.verify(raw.data, products, raw.meta["revision"], raw.meta)
                    self.tally["live sets verified"] += 1

    def check_events(self):
        with self.client.events() as events:
            while not self.done.is_set():
                event = events.receive(30)
                if counters := getattr(event, "counters", None):
                    accounted = counters.processed + sum(counters.dropped.values())
                    assert counters.acquired == accounted + counters.in_flight, event
                    assert "error" not in counters.dropped, event
                if isinstance(event, RunEnd):
                    assert event.counters.in_flight == 0, event
                    assert "internal" not in event.reason, event
                    self.tally[f"runs {event.outcome}"] += 1
                    self.tally["acquisitions"] += event.counters.acquired
            assert events.missed == 0

    def check_recordings(self, finally_=False):
        for path in sorted(self.folder.glob("recordings/*.zarr")):
            if not finally_ and path.stem == self.client.status().recording.get("id"):
                continue
            recording = open_recording(path)
            if recording.being_written and not finally_:
                continue
            assert recording.outcome in ("completed", "stopped", "failed"), recording
            assert recording.outcome != "failed" or recording.reason
            tracks = {name: recording[name] for name in recording}
            raw = tracks.pop("raw")
            assert all(zlib.crc32(frame) in self.true_frames for frame in raw)
            if recording.outcome != "failed":
                assert all(b - a == 1 for a, b in itertools.pairwise(raw.log["seq"])), path
                assert all(len(track) == len(raw) for track in tracks.values()), path
            if frames := min(len(track) for track in (raw, *tracks.values())):
                entry = raw.entry(frames - 1)
                products = {name: track[frames - 1] for name, track in tracks.items()}
                self.verify(raw[frames - 1], products, entry.revision, entry.meta)
            self.tally[f"recordings {recording.outcome}"] += 1
            shutil.rmtree(path)

    def fault(self):
        device = self.rng.choice(["digitizer", "digitizer", "shutter"])
        fault = self.rng.choice(FAULTS[device])
        self.wire.inject(
            device, fault, at=self.rng.randrange(20), duration_s=self.rng.uniform(0, 2)
        )

    def change(self, window=None):
        window = window or [self.rng.choice([5, 11, 15]), self.rng.choice([3, 7])]
        with self.changing:
            result = self.client.set({"window": window, "small_sample": self.rng.random() < 0.5})
            self.revisions[result["revision"]] = result["settings"]["processing"]

    def record(self):
        products = self.rng.choice([["raw"], ["raw", "entropy"]])
        self.client.command("record", {"products": products, "frames": self.rng.randrange(1, 60)})

    def end_recording(self):
        self.client.command("record_stop")

    def stop(self):
        self.client.stop()

    def join(self):
        product = self.rng.choice(["jones", "stokes", "dopu"])
        with self.client.subscribe(product) as frames, suppress(TimeoutError):
            frames.receive(0.3)

    def stall(self):
        topic = self.rng.choice(["", "jones", "raw"])
        self.stalled.append(
            subprocess.Popen([sys.executable, "-c", STALLING, self.daemon.stream, topic])
        )
        if len(self.stalled) > 3:
            self.kill()

    def kill(self):
        if self.stalled:
            victim = self.stalled.pop(0)
            victim.kill()
            victim.wait()

    def act(self):
        weights = {self.fault: 2, self.change: 3, self.record: 3, self.end_recording: 1}
        weights |= {self.stop: 1, self.join: 3, self.stall: 1, self.kill: 1}
        for action in self.client.start, *self.rng.choices(list(weights), list(weights.values())):
            try:
                action()
            except CommandError as error:
                if error.code not in ("refused", "device", "busy"):
                    raise
                self.tally["commands refused"] += 1
            else:
                self.tally[action.__name__] += action != self.client.start

    def settled_megabytes(self):
        """Memory in a run without stalled subscribers or a recording, which hold their share.

        First the daemon's own, wherever it lies; then all that is resident. That includes pages of
        libraries, which the system takes back and reads again as it likes.
        """
        self.wire.clear()
        while self.stalled:
            self.kill()
        self.end_recording()
        self.change([11, 7])
        deadline = time.monotonic() + 60
        while self.client.status().counters.processed < 20 or self.client.status().state == "idle":
            assert time.monotonic() < deadline, "the daemon did not recover"
            with suppress(CommandError):
                self.client.start()
            time.sleep(0.2)
        time.sleep(RELEASE_INTERVAL_S + 1.5)
        process, samples = psutil.Process(self.daemon.process.pid), []
        for _ in range(20):
            memory = process.memory_full_info()
            samples.append((memory.rss - memory.shared + memory.swap, memory.rss))
            time.sleep(0.05)
        return np.median(samples, axis=0) / 1e6


def soak(seconds, folder, seed=0, rounds=3):
    """Returns the tally of what happened, and the daemon's own and resident MB after each round."""
    with ExitStack() as stack:
        wire = stack.enter_context(WireRig("psoct", models={"shutter": "sc10"}, overrides=SETTINGS))
        wire.write_config(folder / "rig.toml")
        daemon = stack.enter_context(DaemonProcess("serve", folder / "rig.toml"))
        run = Soak(wire, daemon, folder, seed)
        stack.enter_context(run.client)
        stack.callback(lambda: [run.kill() for _ in list(run.stalled)])
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(run.done.set)
        watchers = [pool.submit(run.check_frames), pool.submit(run.check_events)]
        megabytes, began = [], time.monotonic()
        for round_ in range(1, rounds + 1):
            while time.monotonic() < began + seconds * round_ / rounds:
                run.act()
                run.check_recordings()
                time.sleep(run.rng.uniform(0, 0.4))
                for watcher in watchers:
                    assert not watcher.done(), watcher.result()
            megabytes.append(run.settled_megabytes())
        run.done.set()
        for watcher in watchers:
            watcher.result()
        assert daemon.close() == 0, daemon.output[-3000:]
        assert "Traceback" not in daemon.output, daemon.output
        assert not wire.status()["beam"], "the shutter was left open"
        run.check_recordings(finally_=True)
        run.tally["faults that struck"] = len(wire.table.faults.struck)
    return +run.tally, *np.transpose(megabytes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        minutes, seed = float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
        tally, own, resident = soak(
            60 * minutes, Path(scratch), seed, rounds=max(3, round(minutes / 2))
        )
    for name, count in sorted(tally.items()):
        print(f"{name}: {count}")
    print("own memory after each round, MB:", *(f"{size:.0f}" for size in own))
    print("resident memory, MB:", *(f"{size:.0f}" for size in resident))
    assert max(own) < 1.05 * min(own), "memory is not flat within 5%"
