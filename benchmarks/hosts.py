"""Daemons in this process, fed with frames from memory."""

import time
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, islice
from pathlib import Path

from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.daemon.rigs import find_rig
from stokesd.drivers.kinds import RawFrame
from stokesd.protocol.recording import open_recording


def host_of(rig: str, folder: Path, changes: Mapping[str, object]) -> Host:
    """The rig's own `rig.toml`, with `changes` by dotted key."""
    endpoints = dict.fromkeys(("stream", "control"), "tcp://127.0.0.1:*")
    values = overlaid(tomllib.loads(find_rig(rig).template()), {**endpoints, **changes})
    host = Host(parse_config(values, folder))
    host.open()
    return host


def first_frames(host: Host, count: int = 3) -> list[RawFrame]:
    device = host.devices.frame_source
    device.start()
    frames = [device.read(host.interrupt) for _ in range(count)]
    device.stop()
    return frames


class Repeated:
    """A source that costs nothing, and waits for its consumers."""

    lossless, devices = True, ()

    def __init__(self, frames: list[RawFrame], count: int) -> None:
        self._frames, self._count = frames, count

    def frames(self, cancel: object) -> Iterator[RawFrame]:
        for frame in islice(cycle(self._frames), self._count):
            yield RawFrame(frame.data, time.time_ns(), meta=frame.meta)


def record(
    host: Host, frames: list[RawFrame], count: int, products: Iterable[str] = ()
) -> tuple[Path, float]:
    """Raw frames and `products`, timed until the last is synced."""
    path = host.recorder.arm(["raw", *products])
    began, runs = time.perf_counter(), len(host.ends)
    host.start_run(Repeated(frames, count))
    while len(host.ends) == runs or host.recorder.status()["recording"]["state"] != "idle":
        time.sleep(0.005)
    seconds = time.perf_counter() - began
    assert len(open_recording(path)["raw"]) == count
    return path, seconds
