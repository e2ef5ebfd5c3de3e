"""Recorded frames. They come through the daemon, which reads nothing outside its data folder."""

from functools import partial
from typing import Any

from stokesd.daemon.viewer.cube import Cube, pass_of
from stokesd.daemon.viewer.layers import EN_FACE, STOKES_PRODUCTS
from stokesd.daemon.viewer.messages import Position
from stokesd.daemon.viewer.scene import Scene
from stokesd.protocol import Client, CommandError, Frame
from stokesd.protocol.frames import unpack_frame
from stokesd.protocol.packing import pack


class Playback:
    """Keeps the frames of the latest position, and its cube."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._position: Position | None = None
        self._frames: dict[str, Frame] = {}
        self._missing: dict[str, str] = {}
        self._clip: tuple[float, float] | None = None
        self._cube = Cube()
        self._cube_of: tuple[Any, ...] = ()

    def scene(self, position: Position, products: frozenset[str]) -> Scene:
        try:
            if position != self._position:
                self._go_to(position)
            seq = self._frames[position.product].seq
            for name in sorted(products.difference(self._frames, self._missing)):
                self._add(position.id, name, seq)
        except (CommandError, TimeoutError, ValueError) as error:
            self._position = None
            return Scene(position.rig, missing=dict.fromkeys(products, str(error)))
        bands = sorted(self._cube.bands(), key=lambda band: band.frames["stokes"].seq == seq)
        frames, missing = dict(self._frames), dict(self._missing)
        return Scene(position.rig, frames, tuple(bands), missing, self._clip)

    def _go_to(self, position: Position) -> None:
        which = {"recording": position.id, "product": position.product, "index": position.index}
        reply = self._client.command("fetch", which)
        frame = unpack_frame(position.product, pack(reply["header"]), reply["payload"])
        self._clip = reply.get("clip")
        self._position, self._frames = position, {position.product: frame}
        self._missing = {EN_FACE: "The en-face view is built from a live raster"}
        if position.rig != "lctf" or position.product not in STOKES_PRODUCTS:
            self._cube, self._cube_of = Cube(), ()
            return
        self._frames["stokes"] = frame
        if (cube_of := (position.id, pass_of(frame))) != self._cube_of:
            cube, band = Cube(), partial(self._client.fetch, frame.name, recording=position.id)
            for indices in range(position.index, -1, -1), range(position.index, reply["frames"]):
                cube.fill(lambda at: band(index=at), indices)
            self._cube, self._cube_of = cube, cube_of

    def _add(self, recording: str, product: str, seq: int) -> None:
        try:
            frame = self._client.fetch(product, recording=recording, seq=seq, process=True)
            self._frames[product] = frame
        except CommandError as error:
            self._missing[product] = error.message
