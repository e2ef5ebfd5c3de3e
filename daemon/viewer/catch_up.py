"""The bands of a sweep that the stream did not bring, as for a page that opened late."""

from dataclasses import replace

from stokesd.daemon.viewer.cube import Cube
from stokesd.daemon.viewer.layers import STOKES_PRODUCTS
from stokesd.protocol import Client, Frame, Status


class CatchUp:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._let_be: dict[str, int] = {}
        """How many of a recording's bands need no fetching, beyond those of the current run."""

    def fill(self, cube: Cube, status: Status) -> bool:
        """From the sweep's recording. Returns whether any was fetched."""
        sections, bands = status.model_extra or {}, cube.bands()
        if not (sweep := sections["sweep"]):
            return False
        name, counts = sections["recording"].get("id", ""), sections["recording"].get("written", {})
        product = max(STOKES_PRODUCTS, key=lambda product: counts.get(product, 0))
        written = counts.get(product, 0)
        following = bool(bands) and bands[-1].frames["stokes"].header.run == status.run
        if cube.received * following + self._let_be.get(name, 0) >= written:
            return False
        # A resumed sweep's recording names an earlier run than the stream does.
        ours = following or sweep["state"] not in ("completed", "aborted", "failed")

        def band(index: int) -> Frame:
            frame = self._client.fetch(product, recording=name, index=index)
            header = frame.header.model_copy(update={"run": status.run})
            return replace(frame, header=header) if ours else frame

        cube.fill(band, reversed(range(written)))
        self._let_be = {name: max(0, written - cube.received * ours)}
        return True
