"""The live frames of one tab."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from stokesd.daemon.viewer.catch_up import CatchUp
from stokesd.daemon.viewer.cube import Cube
from stokesd.daemon.viewer.en_face import EnFace
from stokesd.daemon.viewer.layers import EN_FACE, STOKES_PRODUCTS
from stokesd.daemon.viewer.scene import Scene
from stokesd.protocol import Client, CommandError, Frame, Header, Status
from stokesd.protocol.subscriptions import EveryFrame

log = logging.getLogger(__name__)

_RETRY_S = 1.0


class Feed:
    """Subscribes to what is wanted and no more. It keeps the newest complete set of products,
    while the en-face view and the cube see every one."""

    def __init__(self, client: Client, changed: Callable[[], None]) -> None:
        self._client = client
        self._changed = changed
        self._lock = threading.Lock()
        self._rethink = threading.Event()
        self._closed = False
        self._status: Status | None = None
        self._wanted: frozenset[str] = frozenset()
        self._depths = (0.0, 1.0)
        self._frames: dict[str, Frame] = {}
        self._en_face, self._cube = EnFace(), Cube()
        self._catch_up = CatchUp(client)
        self._newest: Header | None = None

    def want(self, products: frozenset[str], depths: tuple[float, float]) -> None:
        """`depths` bound the en-face view, as fractions of an A-line."""
        self._wanted, self._depths = products, depths
        self._rethink.set()

    def follow(self, status: Status) -> None:
        """Take in the daemon's news. Fetches the bands of a sweep that the stream did not bring."""
        before, self._status = self._status, status
        if before and before.instance != status.instance:
            with self._lock:
                self._frames, self._en_face, self._cube = {}, EnFace(), Cube()
                self._newest = None
        facts = [s and (s.instance, s.refused_products) for s in (before, status)]
        self._rethink.set()
        if facts[0] != facts[1]:
            self._changed()
        if status.rig == "lctf" and "stokes" in self._wanted:
            with suppress(CommandError, TimeoutError):  # A later status tries again.
                if self._catch_up.fill(self._cube, status):
                    self._changed()
            if status.state == "idle" and self._cube.forget_previous():
                self._changed()

    def scene(self) -> Scene:
        if (status := self._status) is None:
            return Scene()
        unknown = self._wanted.difference(status.products, [EN_FACE])
        missing = {name: f"This rig has no {name}" for name in unknown} | status.refused_products
        if "estimated_stokes" in self._topics(status):
            missing.pop("stokes", None)
        with self._lock:
            frames = dict(self._frames)
            if EN_FACE in self._wanted and (en_face := self._en_face.frame()):
                frames[EN_FACE] = en_face
            elif EN_FACE in self._wanted and "intensity" in frames:
                missing[EN_FACE] = "The en-face view needs a raster scan"
            bands, clip = self._cube.bands(), status.frame.get("clip")
            return Scene(status.rig, frames, bands, missing, clip, self._newest)

    def run(self) -> None:
        """Until `close`."""
        while not self._closed:
            self._rethink.clear()
            target = self._target()
            if not target[1]:
                self._newest = None
                self._rethink.wait()
                continue
            try:
                with self._client.subscribe(*target[1]) as frames:
                    self._drain(frames, target)
            except (CommandError, TimeoutError, ValueError) as error:
                log.info("no frames: %s", error)
                self._rethink.wait(_RETRY_S)

    def close(self) -> None:
        self._closed = True
        self._rethink.set()

    def _topics(self, status: Status) -> frozenset[str]:
        names = set(self._wanted)
        if EN_FACE in names:
            names.add("intensity")
        if names.intersection(status.products) - {"raw"} and status.rig == "lctf":
            names.update(STOKES_PRODUCTS)
        return frozenset(names.intersection(status.products).difference(status.refused_products))

    def _target(self) -> tuple[str, frozenset[str]]:
        status = self._status
        return (status.instance, self._topics(status)) if status else ("", frozenset())

    def _drain(self, frames: EveryFrame, target: tuple[str, frozenset[str]]) -> None:
        acquisition = ("", -1)
        pending: dict[str, Frame] = {}
        while not self._closed and self._target() == target:
            try:
                frame = frames.receive(0.05)
            except TimeoutError:
                continue
            if (frame.header.run, frame.seq) != acquisition:
                acquisition, pending = (frame.header.run, frame.seq), {}
            pending[frame.name] = frame
            if pending.keys() >= target[1].intersection(frame.header.together):
                self._take(pending, target[1])

    def _take(self, frames: dict[str, Frame], topics: frozenset[str]) -> None:
        with self._lock:
            self._newest = next(iter(frames.values())).header
            if self._status and self._status.rig == "lctf":
                self._cube.add({name: frame for name, frame in frames.items() if name != "raw"})
                frames = {name: frame for name, frame in frames.items() if name == "raw"}
            if EN_FACE in self._wanted and "intensity" in frames:
                self._en_face.add(frames["intensity"], self._depths)
            self._frames = {k: v for k, v in self._frames.items() if k in topics} | frames
        self._changed()
